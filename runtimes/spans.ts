/** Sends spans to an OpenTelemetry collector, if OpenTelemetry's own variables name one. */
import * as Cause from "effect/Cause"
import * as ConfigProvider from "effect/ConfigProvider"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpClient from "effect/http/HttpClient"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import { BadInput, describe } from "../core/errors.ts"
import { Progress } from "../core/progress.ts"

export const exportSpans = Effect.gen(function* () {
  const { env } = process
  if (!env.OTEL_EXPORTER_OTLP_ENDPOINT && !env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT) return Context.empty()
  const protocol = env.OTEL_EXPORTER_OTLP_TRACES_PROTOCOL || env.OTEL_EXPORTER_OTLP_PROTOCOL || "http/protobuf"
  const progress = yield* Progress
  const warn = (message: string) => progress({ type: "notice", message: `Warning: ${message}` })
  // A cluster may set these for other programs, so they stop nothing.
  if (!["http/protobuf", "http/json"].includes(protocol)) {
    warn(`no spans are sent, since OTLP is spoken here over http/protobuf or http/json, and not ${protocol}.`)
    return Context.empty()
  }
  const [OtlpTracer, Serialization] = yield* Effect.promise(() =>
    Promise.all([import("effect/observability/OtlpTracer"), import("effect/observability/OtlpSerialization")]),
  )
  // The defaults of OpenTelemetry's SDKs.
  const variables = { OTEL_TRACES_EXPORTER: "otlp", OTEL_SERVICE_NAME: "tiltyard", ...env }
  const tracer = OtlpTracer.layerFromConfig().pipe(
    Layer.provide(protocol === "http/json" ? Serialization.layerJson : Serialization.layerProtobuf),
    Layer.provide(ConfigProvider.layer(ConfigProvider.fromEnv({ env: variables }))),
    // Effect's own logger would write to standard output, which is for results.
    Layer.provide(Logger.layer([Logger.make(() => warn("the OpenTelemetry collector took no spans."))])),
  )
  const services = yield* Effect.catchCause(Layer.build(tracer), (cause) =>
    Effect.fail(new BadInput({ message: `An OTEL_ variable is wrong: ${describe(Cause.squash(cause))}` })),
  )
  // A request's own span would hold its URL, and so perhaps a key.
  return Context.add(services, HttpClient.TracerDisabledWhen, () => true)
})
