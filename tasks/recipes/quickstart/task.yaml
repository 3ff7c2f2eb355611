# Put a file away. Only the instruction says which folder to look in, and only the listing says what is there.
name: quickstart
dataset: rows.jsonl
heldOut: held-out.jsonl # none of its file names is in rows.jsonl

instruction:
  - role: system
    content: Pictures belong in photos, songs in music, and text in notes.
  - role: user
    content: Move the file in {{from}} to {{where}}.

mcpServers:
  files:
    command: npx
    args: [-y, "@modelcontextprotocol/server-filesystem@2026.8.31", "{{workdir}}"]
tools: [list_directory, move_file]
stateless: true # the server keeps nothing outside the work folder, so an environment can be used again

files:
  "{{from}}/{{file}}": ""
  "{{other}}": ""
  photos/.keep: ""
  music/.keep: ""
  notes/.keep: ""

limits: { turns: 3 }

evaluators:
  - name: moved that file and no other
    type: command
    run: [test, -f, "{{to}}/{{file}}", -a, -f, "{{other}}"]

solution:
  - { tool: list_directory, arguments: { path: "{{from}}" } }
  - { tool: move_file, arguments: { source: "{{from}}/{{file}}", destination: "{{to}}/{{file}}" } }
  - { answer: Done. }
