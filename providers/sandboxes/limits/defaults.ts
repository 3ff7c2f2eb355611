/** Without it, one agent's fork bomb would take the machine from every episode. Threads count too. */
export const MOST_PROCESSES = 1024
