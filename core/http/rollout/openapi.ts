/** The rollout service's OpenAPI document. */
import * as z from "zod"
import { About, Answer, BASE, Caller, Events, Name, NewCaller, Poll, Refusal, Submission, Tasks } from "./protocol.ts"

interface Operation {
  readonly id: string
  readonly summary: string
  readonly body?: z.ZodType
  readonly query?: z.ZodObject
  /** With no schema, the reply is empty. */
  readonly reply: readonly [status: number, schema?: z.ZodType]
}

const CALLER = "/callers/{caller}"
const EPISODE = `${CALLER}/episodes/{id}`

const operations: ReadonlyArray<readonly [method: string, path: string, Operation]> = [
  ["get", "/about", { id: "about", summary: "What is served.", reply: [200, About] }],
  ["get", "/tasks", { id: "tasks", summary: "The tasks that can be asked for.", reply: [200, Tasks] }],
  [
    "post",
    "/callers",
    { id: "join", summary: "Become a caller, which owns episodes.", body: NewCaller, reply: [201, Caller] },
  ],
  [
    "delete",
    CALLER,
    { id: "leave", summary: "Cancel all its episodes, and wait until their environments are free.", reply: [204] },
  ],
  [
    "get",
    `${CALLER}/events`,
    {
      id: "poll",
      summary: "Turns to sample, and episodes that have ended. Each is given again until `after` passes it.",
      query: Poll,
      reply: [200, Events],
    },
  ],
  [
    "put",
    EPISODE,
    {
      id: "submit",
      summary: "Ask for an episode, under an id of the caller's. Asking again changes nothing.",
      body: Submission,
      reply: [204],
    },
  ],
  ["delete", EPISODE, { id: "cancel", summary: "Cancel it. It still comes as an event, once.", reply: [204] }],
  [
    "put",
    `${EPISODE}/turns/{turn}`,
    { id: "answer", summary: "Answer a turn. Only its first answer counts.", body: Answer, reply: [204] },
  ],
]

const REFUSALS = {
  400: "The request is malformed, or the service lacks the model or the engine that it needs.",
  401: "The token is missing.",
  404: "There is no such task, episode, turn or caller. The caller may have expired.",
  409: "The id is taken by another request, or the caller was stopped because most of its episodes were faults.",
  413: "The body is too large.",
  429: "There are too many callers, or this one has too many episodes open.",
}

function schemaOf(schema: z.ZodType, io: "input" | "output") {
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io })
  return rest
}

const json = (schema: object) => ({ content: { "application/json": { schema } } })

function describeOperation(path: string, { id, summary, body, query, reply: [status, reply] }: Operation) {
  const inPath = [...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => {
    const schema = name === "turn" ? { type: "integer", minimum: 1 } : schemaOf(Name, "input")
    return { name, in: "path", required: true, schema }
  })
  const inQuery = Object.entries((query && schemaOf(query, "output").properties) ?? {})
  const refusals = Object.entries(REFUSALS).map(([code, description]) => [
    code,
    { description, ...json({ $ref: "#/components/schemas/Refusal" }) },
  ])
  return {
    operationId: id,
    summary,
    parameters: [...inPath, ...inQuery.map(([name, schema]) => ({ name, in: "query", schema }))],
    ...(body && { requestBody: { required: true, ...json(schemaOf(body, "input")) } }),
    responses: {
      // As input, so that a reply may gain fields within this version.
      [status]: { description: "Done.", ...(reply && json(schemaOf(reply, "input"))) },
      ...Object.fromEntries(refusals),
    },
  }
}

/** `base` is the address at which the client reached the server. */
export function openApi(base: string) {
  const paths: Record<string, Record<string, object>> = {}
  for (const [method, path, operation] of operations) {
    paths[path] = { ...paths[path], [method]: describeOperation(path, operation) }
  }
  return {
    openapi: "3.1.0",
    info: { title: "Tiltyard's rollout service", version: "1" },
    servers: [{ url: base + BASE }],
    security: [{}, { token: [] }],
    paths,
    components: {
      schemas: { Refusal: schemaOf(Refusal, "input") },
      securitySchemes: { token: { type: "http", scheme: "bearer" } },
    },
  }
}
