import { setParams, useParam } from "../../lib/location";
import { Segments } from "../Segments";

/** Each step is the resolution that the node keeps for that age. */
const RANGES = [
  { name: "1m", label: "1 min", age: 60, step: 5 },
  { name: "10m", label: "10 min", age: 600, step: 5 },
  { name: "1h", label: "1 h", age: 3600, step: 60 },
  { name: "8h", label: "8 h", age: 28_800, step: 600 },
  { name: "1d", label: "1 day", age: 86_400, step: 1800 },
] as const;

/** The history of a connection or a channel ends there. */
export const CLIENT_AGE = 3600;

function useRange(maxAge: number) {
  const name = useParam("range");
  return RANGES.find((range) => range.name === name && range.age <= maxAge) ?? RANGES[0];
}

/** The parameters that ask for the chosen history. */
export function useHistory(maxAge = Infinity) {
  const { age, step } = useRange(maxAge);
  return {
    lengths_age: age,
    lengths_incr: step,
    msg_rates_age: age,
    msg_rates_incr: step,
    data_rates_age: age,
    data_rates_incr: step,
    node_stats_age: age,
    node_stats_incr: step,
  };
}

export function RangePicker({ title = "Activity", maxAge = Infinity }: { title?: string; maxAge?: number }) {
  const choices = RANGES.filter((range) => range.age <= maxAge).map((range) => [range.name, range.label] as const);
  return (
    <div className="section-head">
      <h2>{title}</h2>
      <Segments
        label="Time span"
        choices={choices}
        value={useRange(maxAge).name}
        onChange={(range) => setParams({ range })}
      />
    </div>
  );
}
