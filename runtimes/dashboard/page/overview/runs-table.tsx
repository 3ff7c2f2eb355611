import { Score, StateBadge } from "../parts/badges.tsx"
import { moment, total, whole } from "../parts/figures.ts"
import { Scrolled } from "../parts/scrolled.tsx"
import { linkTo } from "../shell/route.ts"
import { hasSteps, type ViewProps } from "../shell/view.ts"

export const RunsTable = ({ run, runs }: Omit<ViewProps, "params">) => (
  <Scrolled label="All runs" class="card">
    <table>
      <thead>
        <tr>
          <th>Run</th>
          <th class="wide">Kind</th>
          <th class="wide">Model</th>
          <th>State</th>
          <th class="number wide">Steps</th>
          <th class="number wide">Episodes</th>
          <th class="number wide">Faults</th>
          <th class="number">Latest reward</th>
          <th class="number wide">Started</th>
        </tr>
      </thead>
      <tbody>
        {runs.map((each) => (
          <tr key={each.key} class={each === run ? "chosen" : ""}>
            <td>
              <a class="cut" href={linkTo("overview", { run: each.key })} title={each.folder}>
                {each.name}
              </a>
            </td>
            <td class="wide">{each.manifest.command}</td>
            <td class="wide">
              <span class="cut" title={each.manifest.settings.model}>
                {each.manifest.settings.model}
              </span>
            </td>
            <td>
              <StateBadge run={each} />
            </td>
            <td class="number wide">{whole(hasSteps(each) ? each.lastStep : null)}</td>
            <td class="number wide">{whole(each.episodes)}</td>
            <td class="number wide">{whole(total(Object.values(each.faults)))}</td>
            <td class="number">
              <Score value={each.latestReward} />
            </td>
            <td class="number wide">{moment(each.manifest.startedAt)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  </Scrolled>
)
