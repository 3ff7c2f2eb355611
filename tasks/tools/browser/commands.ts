/** WebArena's commands, and how VerlTool finds one in a model's text. */
import type { KeyInput } from "puppeteer-core"
import { FENCE } from "../blocks.ts"
import { firstBetween } from "../text.ts"

export type Command =
  | { readonly kind: "look" | "new_tab" | "close_tab" | "go_back" | "go_forward" }
  | { readonly kind: "click" | "hover"; readonly id: string }
  | { readonly kind: "type"; readonly id: string; readonly text: string; readonly enter: boolean }
  | { readonly kind: "select"; readonly id: string; readonly option: string }
  | { readonly kind: "press"; readonly keys: string }
  | { readonly kind: "scroll"; readonly direction: string }
  | { readonly kind: "goto"; readonly url: string }
  | { readonly kind: "tab_focus"; readonly index: number }

/** A thought, one space or line break, and a fence. The empty action asks for the page. */
export function isAction(action: string): boolean {
  const start = action.indexOf("<think>")
  const rest = start < 0 ? "" : action.slice(start)
  const fence = /<\/think>\s```/.exec(rest)
  return action === "" || (fence !== null && rest.includes(FENCE, fence.index + fence[0].length))
}

export const commandText = (action: string): string =>
  (firstBetween(action, /<action>/, /<\/action>/) ?? firstBetween(action, /```/, /```/) ?? "").trim()

export function parseCommand(text: string): Command | "stop" | undefined {
  const kind = text.split(text.includes("[") ? "[" : /\s/, 1)[0]?.trim() ?? ""
  const rest = text.slice(kind.length)
  const [, number] = /^ ?\[(\d+)\]/.exec(rest) ?? []
  switch (kind) {
    case "stop":
      return kind
    case "new_tab":
    case "close_tab":
    case "go_back":
    case "go_forward":
      return { kind }
    case "click":
    case "hover":
      return number ? { kind, id: number } : undefined
    case "tab_focus":
      return number ? { kind, index: Number(number) } : undefined
    case "type": {
      const [, typed, enter] =
        /^ ?\[\d+\] ?\[(.+)\] ?\[(\d+)\]/.exec(/\[[01]\]$/.test(rest) ? rest : `${rest} [1]`) ?? []
      return number && typed ? { kind, id: number, text: typed, enter: enter === "1" } : undefined
    }
    case "select": {
      const [, option] = /^ ?\[\d+\] ?\[(.+)\]/.exec(rest) ?? []
      return number && option ? { kind, id: number, option } : undefined
    }
    case "press": {
      const [, keys] = /^ ?\[(.+)\]/.exec(rest) ?? []
      return keys ? { kind, keys } : undefined
    }
    case "scroll": {
      const [, direction] = /^ ?\[?(up|down)/.exec(rest) ?? []
      return direction ? { kind, direction } : undefined
    }
    case "goto": {
      const [, url] = /^ ?\[(.+?)\]/.exec(rest) ?? []
      return url ? { kind, url } : undefined
    }
    case "record":
      return { kind: "look" }
    default:
      return undefined
  }
}

const MODIFIERS = new Map<string, KeyInput>([
  ["control", "Control"],
  ["ctrl", "Control"],
  ["meta", "Control"],
  ["shift", "Shift"],
  ["alt", "Alt"],
])

const NAMED = [
  ..."Backquote Minus Equal Backslash Backspace Tab Delete Escape End Enter Home Insert PageDown PageUp".split(" "),
  ..."ArrowDown ArrowLeft ArrowRight ArrowUp Space F1 F2 F3 F4 F5 F6 F7 F8 F9 F10 F11 F12".split(" "),
]

/** Such as `Control+a`. Nothing, if all but the last are not modifiers. */
export function parseKeys(keys: string) {
  const names = keys.split(/\+(?!$)/)
  const last = names.pop() ?? ""
  const held = [...new Set(names.map((name) => MODIFIERS.get(name.toLowerCase())))]
  if (!held.every((modifier) => modifier !== undefined)) return undefined
  const key = NAMED.find((name) => name.toLowerCase() === last.toLowerCase()) ?? last
  const [control, shift] = [held.includes("Control"), held.includes("Shift")]
  const isInsert = key === "Insert" || key === "Numpad0"
  return {
    held,
    key,
    copies: (control && (/^(key)?[cx]$/i.test(key) || isInsert)) || (shift && key === "Delete"),
    pastes: (control && /^(key)?v$/i.test(key)) || (shift && isInsert),
  }
}
