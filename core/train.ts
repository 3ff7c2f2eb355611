/** `bun run core/train.ts …` is `tiltyard train …`. This is only an entry script: nothing imports it. */
import { main } from "../runtimes/cli/main.ts"

main(["train"])
