/** The trainers that run as programs of their own, by the name of their Python package. A new one is one line here. */
import type { OutsideTrainer } from "../providers/trainers/launch.ts"
import { slime } from "../providers/trainers/slime.ts"
import { trl } from "../providers/trainers/trl.ts"
import { verl } from "../providers/trainers/verl.ts"

export const outsideTrainers: Readonly<Record<string, OutsideTrainer>> = { slime, trl, verl }
