/** A Vitest reporter that fails the run if any test was skipped. */
export const noSkips = {
  onTestRunEnd(modules) {
    const skipped = modules.flatMap((module) => [...module.children.allTests("skipped")])
    for (const { fullName } of skipped) console.error(`Skipped, which CI does not allow: ${fullName}`)
    if (skipped.length > 0) process.exitCode = 1
  },
}
