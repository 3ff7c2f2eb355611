import { toolbox as inSandbox } from "../tools.ts"

/** These tools open no sandbox, and looking for one that works takes time. */
export const toolbox = (servers, task) => inSandbox(servers, { sandbox: "process", ...task })
