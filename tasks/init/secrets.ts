/** Finds the secrets in a server's settings, by their names and by their shapes. */
import { SECRET_NAME } from "../../core/task/secrets.ts"
import { exists } from "../../providers/sandboxes/host-paths.ts"

/** Gives what is to stand in a secret's place. */
type Hide = (secret: string, name: string | undefined) => string

const MORE_NAMES =
  /(^|[_-])(pat|pwd?|(db|pg)?pass|passphrase|sig|signature|webhook|jwt|bearer|mnemonic)($|[_-])|(session(_?id|_string)?|seed_phrase|access_code)$/i
/** Names that speak of a secret and hold none. */
const ABOUT_ONE = /[_-](path|file|dir|type|mode|method|enabled)$|(^|[_-])(author|keywords?|tokenizer)($|[_-])/i
const SCHEME = /^(?:Bearer|Basic|Token) +/i
const REFERENCE = /(\$\{[A-Za-z_]\w*(?::-[^}]*)?\}|\{\{\w+\}\})/

/** Each has a group `secret`, and may have a `name` that decides whether it is one. */
const WITHIN = [
  /(?<secret>-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*-----)/dgs,
  /:\/\/[^\s/:@]*:(?<secret>[^\s/]+)(?=@)/dg,
  // A password with a slash that was not escaped, a token as the user's name, and the addresses of MySQL and Oracle.
  /:\/\/[^\s/:@]*:(?!\d+[/?#])(?<secret>[^\s@]+)(?=@)/dg,
  /https?:\/\/(?<secret>[^\s/:@]{8,})(?=@)/dg,
  /^\w+[:/](?!\/)(?<secret>[^\s@]+)(?=@(?:tcp\(|unix\(|(?!sha256:)[\w.-]+:\d+(?:[/:]|$)))/dg,
  /(?:hooks\.slack\.com\/services|\/api\/webhooks)\/(?<secret>[\w/-]+)/dg,
  /(?<=;)(?<name>\w+)=(?<secret>[^;"']+)(?=;)/dg,
  /\b(?:Bearer|Basic) +(?<secret>[\w.~+/=-]{6,})/dg,
  /(?<![\w-])(?<name>[\w-]+)\\?["']? *[=:] *\\?(?<quote>["'])(?<secret>(?:\\.|(?!\k<quote>).)+?)\\?\k<quote>/dg,
  /(?<![\w-])(?<name>[\w-]+)(?:=|:(?!\d+(?:\/|$)) *)(?!\/\/|Bearer |Basic )(?=(?<secret>[^\s&;"']+))/dg,
  /(?<name>--[\w-]+) +(?=(?<secret>[^\s"'-][^\s"']*))/dg,
  /(?<![\w-])(?<secret>(?:sk|pk|rk|xox[a-z]|gh[pousr]|github_pat|glpat|hf|ntn|tvly)[-_][\w-]{16,}|AKIA\w{16}|AIza[\w-]{35}|eyJ[\w-]+\.[\w.-]+)/dg,
]

/** A long run of letters and digits, or a UUID. A commit's hash and an image's digest are none. */
const RANDOM =
  /(?<![\w+=-]|[@#]|sha256:)[\w+-]*(?:[A-Za-z\d]{20}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})[\w+-]*=*|(?<==)[\w+-]{20,}=*/g
const looksRandom = (run: string): boolean =>
  run.split(/[_-]/).some((part) => part.length >= 12 && /\d.*[A-Za-z]|[A-Za-z].*\d.*\d/.test(part))

const namesSecret = (name: string, value: string): boolean =>
  (SECRET_NAME.test(name) || MORE_NAMES.test(name)) &&
  !ABOUT_ONE.test(name) &&
  !(/tokens/i.test(name) && /^\d+$/.test(value)) &&
  !/^(true|false|none|[01]?)$/i.test(value) &&
  !(value.startsWith("/") && exists(value))

/** Changes only the text between references. */
const between = (text: string, change: (part: string) => string): string =>
  text
    .split(REFERENCE)
    .map((part, at) => (at % 2 === 0 ? change(part) : part))
    .join("")

function hideMatches(text: string, pattern: RegExp, hide: Hide): string {
  let [kept, from] = ["", 0]
  for (const { groups: { name, secret = "" } = {}, indices } of text.matchAll(pattern)) {
    const [start = 0, end = 0] = indices?.groups?.secret ?? []
    if (start < from || (name !== undefined && !namesSecret(name, secret))) continue
    kept += text.slice(from, start) + hide(secret, name)
    from = end
  }
  return kept + text.slice(from)
}

/** `name` is the variable, header or flag that `text` is the value of. */
export function withoutSecrets(text: string, name: string | undefined, hide: Hide): string {
  const plain = text.replace(/\$\{([A-Za-z_]\w*):-([^}]+)\}/g, (whole, variable: string, fallback: string) => {
    const isSecret = [variable, name ?? ""].some((each) => withoutSecrets(fallback, each, () => "") !== fallback)
    return isSecret ? `\${${variable}}` : whole
  })
  if (name !== undefined && !REFERENCE.test(plain) && namesSecret(name, plain)) {
    const scheme = SCHEME.exec(plain)?.[0] ?? ""
    return scheme + hide(plain.slice(scheme.length), name)
  }
  // As in `--token=…`, `docker run -e TOKEN=…` and `--header "X-Key: …"`.
  const [, head = "", inner, rest = ""] = /^(([\w-]+)(?:=|: *(?!\/\/)))(.+)$/s.exec(plain) ?? []
  if (inner !== undefined && !REFERENCE.test(rest) && namesSecret(inner, rest))
    return head + withoutSecrets(rest, inner, hide)

  const named: Hide = (secret, own) => hide(secret, own ?? name)
  const left = WITHIN.reduce((all, pattern) => between(all, (part) => hideMatches(part, pattern, named)), plain)
  if (left.startsWith("/") && exists(left)) return left
  return between(left, (part) => part.replace(RANDOM, (run) => (looksRandom(run) ? hide(run, name) : run)))
}
