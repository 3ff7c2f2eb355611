import type { ToolFile } from "tiltyard"

export default {
  name: "shout",
  description: "Says it louder, and counts how often.",
  inputSchema: { type: "object", properties: { text: { type: "string" } }, required: ["text"] },
  options: { mark: "!" },
  run({ text }, { state, options }) {
    state.shouts = Number(state.shouts ?? 0) + 1
    return String(text).toUpperCase() + options.mark.repeat(Number(state.shouts))
  },
  syntax: {
    usage: "Write <shout>text</shout> to say it louder.",
    stops: ["</shout>"],
    parse(action) {
      const [start, end] = [action.lastIndexOf("<shout>"), action.lastIndexOf("</shout>")]
      return start >= 0 && end > start ? { text: action.slice(start + "<shout>".length, end) } : undefined
    },
    wrap: (text) => `\n<heard>${text}</heard>\n`,
  },
} satisfies ToolFile<{ mark: string }>
