/** A template's surroundings of a result are rendered once only where nothing in them can depend on the result. */
import { expect, it } from "vitest"
import { exchange, makeChatTemplate } from "../../../core/episode/chat-template.ts"
import { compile } from "../../../core/episode/jinja/template.ts"
import { makeVocabulary } from "../../../core/episode/vocabulary.ts"
import { byteTokenizer } from "../../support/scripted.ts"

const RESULTS = [["ok"], [""], [" Error: <b> "], ['"a"\n', "$& blank7c41n0x"], ["x".repeat(50), "b", "a"]]

const forResults = (body) => `{% for m in messages if m.role == 'tool' %}[${body}]{% endfor %}`

const BLIND = [
  "{{ m.content }}",
  "{{ '<' + m['content'] ~ '>' }}{{ loop.index }}",
  "{% if m.content is string %}{% set said = m.content %}{{ said }}{% endif %}",
].map(forResults)

const LOOKING = [
  ...[
    "{{ m.content | trim }}",
    "{{ m.content | string | trim }}",
    "{{ m | tojson }}",
    "{{ m.content[:20] }}",
    "{{ [m.content, '!'] | join }}",
    "{{ m.content }}{{ m.content | length > 40 }}",
    "{{ m.content }}{% if not m.content %}empty{% endif %}",
    "{{ m.content }}{% if 'Error' in m.content %}!{% endif %}",
    "{{ m.content }}{% if (m.content + '') == 'ok' %}!{% endif %}",
    "{{ m.content }}{{ messages | selectattr('content', 'equalto', 'ok') | list | length }}",
    "{% set said %}{{ m.content }}{% endset %}{{ said | trim }}",
    "{% filter trim %}{{ m.content }}{% endfilter %}",
    "{{ m.content }}{% filter length %}{{ m.content }}{% endfilter %}",
    "{{ m.content }}{% if m.content.startswith('blank') %}{{ raise_exception('no') }}{% endif %}",
  ].map(forResults),
  `{% macro say(text) %}{{ text }}{% endmacro %}${forResults("{{ say(m.content) | trim }}")}`,
]

const REARRANGING = [
  forResults("{{ m.content }}{{ m.content }}"),
  "{% for m in messages[::-1] %}{{ m.content }}{% endfor %}",
]

it.each([...BLIND, ...LOOKING, ...REARRANGING])("fills results into %s as it renders them", (template) => {
  const { render, filling } = makeChatTemplate({ ...byteTokenizer, template }, makeVocabulary(byteTokenizer, []))
  expect(RESULTS.map(filling(exchange))).toEqual(RESULTS.map((results) => render(exchange(results))))
})

it("knows which templates look at a result", () => {
  const isBlind = (source) => compile(source, (text) => text).renderBlindly({ messages: exchange(["blank"]) }, "blank")
  expect([...BLIND, ...LOOKING].filter(isBlind)).toEqual(BLIND)
})
