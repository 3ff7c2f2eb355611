/** Actions for one trajectory, in order, with VerlTool's reply to each. */
export const F = "```"
export const P = "user@bash-session:~$ "

export const tagged = (text) => `\n<o>\n${text}\n</o>\n`
const fenced = (text) => `\n${F}output\n${text}\n${F}\n`
const HI = `${P}echo hi\nhi`

const script = (lines, text) => [`<bash>${lines}</bash>`, tagged(text)]

export const SAME = [
  script("echo hi", HI),
  [`${F}bash\necho hi\n${F}`, fenced(HI)],
  [`${F}sh\necho hi\n${F}\nand then`, fenced(HI)],
  [`${F} terminal\necho hi\n${F} `, fenced(HI)],
  [`${F}terminal\necho hi\n${F} so`, `\n${HI}\n`],
  [`${F}bash\necho hi\n${F}\n${F}output`, `\n${HI}\n${F}\n`],
  [`${F}bash\necho hi\n${F}\n${F}`, `output\n${HI}\n${F}\n`],
  ["<bash>echo hi</bash><o>", `\n${HI}\n</o>\n`],
  ["<tool_call><bash>echo hi</bash></tool_call>", fenced(HI)],
  [`${F}bash\necho hi\n${F}\n${F} <|calling system for feedback|>`, fenced(HI)],
  [`<bash> ${F}terminal\necho hi\n${F} <|calling system for feedback|>`, tagged(HI)],
  [`${F}terminal\necho hi\n${F} <|calling system for feedback|>`, `\n${HI}\n`],
  [`${F}bash\necho no\n${F} <bash> echo hi\n</bash> <bash>true</bash>`, tagged(`${HI}\n${P}true`)],
  script(" ", ""),
  script("true\n\n# a note\n  echo in", `${P}true\n${P}\n${P}# a note\n${P}  echo in\nin`),
  script("false\n\necho on", `${P}false\nCommand exited with code 1\n${P}\n${P}echo on\non`),
  script("(exit 7)", `${P}(exit 7)\nCommand exited with code 7`),
  script("echo err >&2; echo out; false", `${P}echo err >&2; echo out; false\nout\nerr`),
  script("echo out; false", `${P}echo out; false\nout\nCommand exited with code 1`),
  script("echo err >/dev/stderr", `${P}echo err >/dev/stderr\nerr`),
  script(String.raw`printf '\n  a \r\nb\rc\t\n\n'`, `${P}${String.raw`printf '\n  a \r\nb\rc\t\n\n'`}\n\n  a \nb\nc`),
  script("printf 'né 中 😀'", `${P}printf 'né 中 😀'\nné 中 😀`),
  script("cat\nread x", `${P}cat\n${P}read x\nCommand exited with code 1`),
  script("cat nothing", `${P}cat nothing\ncat: nothing: No such file or directory`),
  script("for i in 1 2; do echo $i; done", `${P}for i in 1 2; do echo $i; done\n1\n2`),
  script("export A=5\nf() { echo f$1; }", `${P}export A=5\n${P}f() { echo f$1; }`),
  script("f $A", `${P}f $A\nf5`),
  script("mkdir -p a/b\ncd a/b\ntouch x", `${P}mkdir -p a/b\n${P}cd a/b\nuser@bash-session:~/a/b$ touch x`),
  script(
    "ls\ncd /usr\ncd\nls a",
    `user@bash-session:~/a/b$ ls\nx\nuser@bash-session:~/a/b$ cd /usr\nuser@bash-session:/usr$ cd\n${P}ls a\nb`,
  ),
  script("seq 3000", `${P}seq 3000\n${Array.from({ length: 3000 }, (_, index) => index + 1).join("\n")}`),
]

/** With our reply, which VerlTool's is not. */
export const DIFFERENT = [
  script("for i in 1 2\ndo echo $i\ndone", `${P}for i in 1 2\ndo echo $i\ndone\n1\n2`),
  script("cat <<E\nit's\nE\necho hi", `${P}cat <<E\nit's\nE\nit's\n${HI}`),
  script("b=1\nfalse\necho $b $?", `${P}b=1\n${P}false\nCommand exited with code 1\n${P}echo $b $?\n1 1`),
  script("echo amount", `${P}echo amount\namount`),
  script("touch Tools\nls", `${P}touch Tools\n${P}ls\nTools\na`),
  script("nothing", `${P}nothing\nbash: nothing: command not found`),
  script("(exit 124)", `${P}(exit 124)\nCommand exited with code 124`),
  [`${F}shell\necho hi\n${F}`, fenced(HI)],
]
