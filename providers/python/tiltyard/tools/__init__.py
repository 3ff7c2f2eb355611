"""The programs behind the built-in tools. `tasks/workers/programs.ts` joins the modules of each into one text."""
