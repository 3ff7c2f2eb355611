/** Markdown tables, printed a row at a time. */
type Cells = ReadonlyArray<string | number>

export const printRow = (cells: Cells): void => console.log(`| ${cells.join(" | ")} |`)

export function printTitles(titles: Cells): void {
  console.log()
  printRow(titles)
  console.log(`|${"---|".repeat(titles.length)}`)
}
