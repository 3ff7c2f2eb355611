/** A lease's built-in tool as the MCP server that the gateway shows to outside clients. */
import { ErrorCode } from "@modelcontextprotocol/sdk/types.js"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { Refused, type Server } from "../environment/server.ts"
import { readImage } from "../episode/image.ts"
import type { ToolResult } from "../task/functions.ts"
import type { Started } from "./sessions.ts"

function toMcp({ text, images = [], audio, isError = false }: ToolResult) {
  const urls = [...images.map(({ data }) => readImage(data)).map((read) => Object(read).url), audio]
  const media = urls.flatMap((url) => {
    const [, mimeType, type, data] = /^data:((image|audio)\/[^;]+);base64,(.*)$/s.exec(url ?? "") ?? []
    return data ? [{ type, mimeType, data }] : []
  })
  return { content: [{ type: "text", text }, ...media], isError }
}

export const asServer = ({ name, tools }: Started): Server => ({
  tools: [...tools],
  about: { info: { name, version: "1" }, capabilities: { tools: {} }, instructions: undefined },
  listen: () => Effect.void,
  check: Effect.void,
  isHealthy: Effect.succeed(true),
  send({ method, params }) {
    const refuse = (code: ErrorCode, message: string) => Effect.fail(new Refused({ message, answer: { code } }))
    if (method === "tools/list") {
      const listed = tools.map(({ name, description, parameters, repeatable }) => ({
        name,
        description,
        inputSchema: parameters,
        annotations: { idempotentHint: repeatable },
      }))
      return Effect.succeed({ tools: listed })
    }
    if (method !== "tools/call") return refuse(ErrorCode.MethodNotFound, `This server does not answer ${method}.`)
    const tool = tools.find((each) => each.name === params?.name)
    if (!tool) return refuse(ErrorCode.InvalidParams, `Unknown tool "${params?.name}".`)
    return Effect.map(tool.call(Predicate.isObject(params?.arguments) ? params.arguments : {}), toMcp)
  },
})
