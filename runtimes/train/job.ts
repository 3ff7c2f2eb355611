import type { Job } from "../input/prepare-job.ts"
import { trainLocally } from "../jobs.ts"
import { trainOutside } from "./outside.ts"

export const trainJob = (job: Job) => (job.settings.trainer === "local" ? trainLocally(job) : trainOutside(job))
