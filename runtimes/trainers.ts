/** The trainers that run as programs of their own, by the name of their Python package. A new one is one line here. */
import type { OutsideTrainer } from "../providers/trainers/launch.ts"

export const outsideTrainers: Readonly<Record<string, OutsideTrainer>> = {}
