/** A server on the TypeScript SDK's next major, with the tools, resources and prompts that MCP's conformance suite calls for. */
import { Server } from "@modelcontextprotocol/server"
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio"

const capabilities = { tools: {}, prompts: {}, resources: { subscribe: true }, logging: {}, completions: {} }
const server = new Server({ name: "sampler", version: "1" }, { capabilities })

const text = (text) => ({ type: "text", text })
const BYTES = btoa("not really media")
const image = { type: "image", mimeType: "image/png", data: BYTES }
const resource = (uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "inside a resource" } })
const pause = () => new Promise((wake) => setTimeout(wake, 30))
const options = (...values) => values.map((value) => ({ const: value, title: value.toUpperCase() }))

async function thrice(notify) {
  for (const step of [0, 1, 2]) await server.notification(notify(step)).then(pause)
  return [text("three times")]
}
const ask = async (method, params) => [text(JSON.stringify(await server.request({ method, params })))]
const elicit = (properties, message = "Please say.") =>
  ask("elicitation/create", { message, requestedSchema: { type: "object", properties } })

const tools = {
  test_simple_text: () => [text("plain")],
  test_image_content: () => [image],
  test_audio_content: () => [{ type: "audio", mimeType: "audio/wav", data: BYTES }],
  test_embedded_resource: () => [resource("test://embedded")],
  test_multiple_content_types: () => [text("mixed"), image, resource("test://mixed")],
  test_tool_with_logging: () =>
    thrice((step) => ({ method: "notifications/message", params: { level: "info", data: `step ${step}` } })),
  test_tool_with_progress: (_, { progressToken }) =>
    thrice((step) => ({
      method: "notifications/progress",
      params: { progressToken, progress: step * 50, total: 100 },
    })),
  test_error_handling: () => Promise.reject(new Error("as asked")),
  test_sampling: ({ prompt }) =>
    ask("sampling/createMessage", { messages: [{ role: "user", content: text(prompt) }], maxTokens: 100 }),
  test_elicitation: ({ message }) => elicit({ username: { type: "string" }, email: { type: "string" } }, message),
  test_elicitation_sep1034_defaults: () =>
    elicit({
      name: { type: "string", default: "John Doe" },
      age: { type: "integer", default: 30 },
      score: { type: "number", default: 95.5 },
      status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
      verified: { type: "boolean", default: true },
    }),
  test_elicitation_sep1330_enums: () =>
    elicit({
      untitledSingle: { type: "string", enum: ["option1", "option2", "option3"] },
      titledSingle: { type: "string", oneOf: options("value1", "value2", "value3") },
      legacyEnum: { type: "string", enum: ["opt1", "opt2", "opt3"], enumNames: ["One", "Two", "Three"] },
      untitledMulti: { type: "array", items: { type: "string", enum: ["option1", "option2", "option3"] } },
      titledMulti: { type: "array", items: { anyOf: options("value1", "value2", "value3") } },
    }),
  json_schema_2020_12_tool: () => [text("plain")],
  ping_the_client: () => ask("ping", {}),
}
const inputSchema = {
  $schema: "https://json-schema.org/draft/2020-12/schema",
  type: "object",
  $defs: { address: { type: "object", properties: { city: { type: "string" } } } },
  properties: { address: { $ref: "#/$defs/address" } },
  additionalProperties: false,
}
const prompts = {
  test_simple_prompt: () => [text("a prompt")],
  test_prompt_with_arguments: ({ arg1, arg2 }) => [text(`${arg1} and ${arg2}`)],
  test_prompt_with_embedded_resource: ({ resourceUri }) => [resource(resourceUri)],
  test_prompt_with_image: () => [image],
}
const listed = (table, more) => Object.keys(table).map((name) => ({ name, description: name, ...more }))

const methods = {
  "tools/list": () => ({ tools: listed(tools, { inputSchema }) }),
  "tools/call": async ({ name, arguments: args = {}, _meta = {} }) =>
    Promise.resolve(tools[name](args, _meta)).then(
      (content) => ({ content }),
      ({ message }) => ({ content: [text(message)], isError: true }),
    ),
  "prompts/list": () => ({ prompts: listed(prompts) }),
  "prompts/get": ({ name, arguments: args }) => ({
    messages: prompts[name](args).map((content) => ({ role: "user", content })),
  }),
  "resources/list": () => ({ resources: [{ uri: "test://static-text", name: "text", description: "text" }] }),
  "resources/read": ({ uri }) => ({
    contents: [{ uri, mimeType: "text/plain", ...(/binary/.test(uri) ? { blob: BYTES } : { text: uri }) }],
  }),
  "resources/subscribe": () => ({}),
  "resources/unsubscribe": () => ({}),
  "completion/complete": () => ({ completion: { values: [] } }),
}
for (const [method, answer] of Object.entries(methods)) server.setRequestHandler(method, ({ params }) => answer(params))
await server.connect(new StdioServerTransport())
