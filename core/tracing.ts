/** Spans, made only when a tracer listens. They never hold an error's text, which may quote a secret. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Tracer from "effect/Tracer"

type Attributes = Readonly<Record<string, unknown>>

export const traced = <A, E, R>(
  name: string,
  attributes: Attributes,
  work: Effect.Effect<A, E, R>,
  describe?: (result: A) => Attributes,
): Effect.Effect<A, E, R> =>
  Effect.withFiber((fiber) => {
    if (fiber.getRef(Tracer.Tracer) === Tracer.nativeTracer) return work
    const annotated = Effect.tap(Effect.exit(work), (exit) =>
      Effect.annotateCurrentSpan(Exit.isSuccess(exit) ? { ...describe?.(exit.value) } : { failed: true }),
    )
    return Effect.flatten(Effect.withSpan(annotated, name, { attributes }))
  })
