/** Stand-ins for the services that run code. They run nothing: the code's first word picks what happened. */
import { mkdirSync, writeFileSync } from "node:fs"
import { dirname, join, relative } from "node:path"
import { folderWith } from "../machine.ts"
import { standIn } from "./stand-in.ts"

const firstWord = (code) => code.trim().split(/\s/)[0]

/** After `sandbox/server/sandbox_api.py` of SandboxFusion. */
export function sandboxFusion() {
  const stage = (more) => ({
    status: "Finished",
    execution_time: 0.03125,
    return_code: 0,
    stdout: "",
    stderr: "",
    ...more,
  })
  const late = { status: "TimeLimitExceeded", execution_time: 10.00127, return_code: null }
  return standIn(({ path, body: { code, language, stdin } }) => {
    if (path !== "/run_code") return [404, { detail: "Not Found" }]
    if (!["python", "cpp", "nodejs", "bash", "ruby", "typescript", "R"].includes(language))
      return [422, { detail: [{ type: "literal_error", loc: ["body", "language"], input: language }] }]
    const reply = (status, compile_result, run_result, message = "") => [
      200,
      { status, message, compile_result, run_result, executor_pod_name: null, files: {} },
    ]
    const compiled = language === "cpp" ? stage() : null
    return (
      {
        QUIET: reply("Success", compiled, stage()),
        RAISE: reply("Failed", compiled, stage({ return_code: 1, stdout: "before\n", stderr: "Traceback\n" })),
        SPIN: reply("Failed", compiled, stage({ ...late, stdout: "so far" })),
        MISTYPED: reply("Failed", stage({ return_code: 1, stderr: "error: expected ';'\n" }), null),
        TEMPLATES: reply("Failed", stage({ ...late, stderr: "note" }), null),
        BROKEN: reply("SandboxError", null, null, `exception on running code ${code}: No space left on device None`),
      }[firstWord(code)] ?? reply("Success", compiled, stage({ stdout: `${language} ran ${code}${stdin ?? ""}\n` }))
    )
  })
}

/** After `api/src/api/v2.js` and `api/src/job.js` of Piston. It writes a job's files, and fails where Piston would. */
export function piston(languages = ["python", "c++"]) {
  const folder = folderWith()
  let jobs = 0
  const stage = (more) => {
    const measures = { memory: 1_125_000, cpu_time: 8, wall_time: 20 }
    return { stdout: "", stderr: "", code: 0, signal: null, message: null, status: null, ...measures, ...more }
  }
  const killed = (status, message) => ({ code: null, signal: "SIGKILL", status, message })

  function execute({ language, files, args, stdin }) {
    const box = join(folder, String(jobs++))
    mkdirSync(box)
    for (const [index, { name, content }] of files.entries()) {
      const path = join(box, name || `file${index}.code`)
      if (relative(box, path).startsWith("..")) throw new Error("escapes")
      mkdirSync(dirname(path), { recursive: true })
      writeFileSync(path, content)
    }
    const word = firstWord(files[0].content)
    const mistyped = stage({ stderr: "error: expected ';'\n", code: 1, status: "RE", message: "Exited with status 1" })
    if (word === "MISTYPED") return { language, version: "10.2.0", compile: mistyped, run: mistyped }
    const run = {
      RAISE: { stdout: "before\n", stderr: "Traceback\n", code: 1, status: "RE", cpu_time: 14.000000000000002 },
      SPIN: killed("TO", "Time limit exceeded"),
      FLOOD: { ...killed("OL", "stdout length exceeded"), stdout: "yyy", cpu_time: null, memory: null },
      BROKEN: { code: null, status: "XX", message: "Cannot create cgroup" },
      OLD: { status: undefined, cpu_time: undefined, memory: undefined },
    }[word] ?? {
      stdout: JSON.stringify([
        files.map(({ name, content }) => [name, content]),
        [...(args ?? [])],
        (stdin ?? "").slice(0),
      ]),
    }
    return { language, version: "3.10.0", run: stage(run) }
  }

  return standIn(({ path, body, raw }) => {
    if (path === "/api/v2/runtimes") return [200, languages.map((language) => ({ language, version: "3.10.0" }))]
    if (path !== "/api/v2/execute") return [404, { message: "Not Found" }]
    if (raw.length > 100 * 1024) return [400, { stack: "PayloadTooLargeError: request entity too large" }]
    const refuse = (message) => [400, { message }]
    for (const key of ["language", "version"])
      if (!body[key] || typeof body[key] !== "string") return refuse(`${key} is required as a string`)
    const bad = body.files.findIndex(({ content }) => typeof content !== "string")
    if (bad >= 0) return refuse(`files[${bad}].content is required as a string`)
    if (!languages.includes(body.language)) return refuse(`${body.language}-${body.version} runtime is unknown`)
    if (body.run_timeout > 3000) return refuse("run_timeout cannot exceed the configured limit of 3000")
    try {
      return [200, execute(body)]
    } catch {
      return [500]
    }
  })
}
