import { ArrowDown, ArrowUp } from "lucide-react";
import type { ReactNode } from "react";

import { Amount } from "./figures";

export interface Column<Row> {
  header: string;
  cell: (row: Row) => ReactNode;
  /** The field of the API by which it sorts. */
  sort?: string;
  /** `main` gets the spare width, and the header of `actions` is only read out. */
  kind?: "main" | "number" | "actions" | "picture";
  /** It is left out on a phone. */
  minor?: boolean;
}

export type Columns<Row> = (Column<Row> | false | undefined)[];

export interface Order {
  field?: string;
  isReversed: boolean;
  set: (field: string, isReversed: boolean) => void;
}

interface TableProps<Row> {
  label: string;
  rows: Row[];
  columns: Columns<Row>;
  keyOf: (row: Row) => unknown[];
  order?: Order;
}

export function numeric<Row>(header: string, text: (row: Row) => string, sort?: string, minor?: boolean): Column<Row> {
  return { header, sort, minor, kind: "number", cell: (row) => <Amount>{text(row)}</Amount> };
}

export function actions<Row>(cell: (row: Row) => ReactNode): Column<Row> {
  return { header: "Actions", kind: "actions", cell: (row) => <div className="actions">{cell(row)}</div> };
}

const classOf = <Row,>({ kind, minor }: Column<Row>) => `${kind ? `is-${kind}` : ""} ${minor ? "wide-only" : ""}`;

export function Table<Row>({ label, rows, columns: all, keyOf, order }: TableProps<Row>) {
  const columns = all.filter((column) => !!column);
  return (
    <div className="scroller">
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map((column) => (
              <Heading key={column.header} column={column} order={order} />
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={JSON.stringify(keyOf(row))}>
              {columns.map((column) => (
                <td key={column.header} className={classOf(column)}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function Heading<Row>({ column, order }: { column: Column<Row>; order?: Order }) {
  const { header, sort, kind } = column;
  const isSorted = order !== undefined && sort !== undefined && order.field === sort;
  const direction = order?.isReversed ? "descending" : "ascending";
  return (
    <th scope="col" className={classOf(column)} aria-sort={isSorted ? direction : undefined}>
      {order && sort ? (
        // Of numbers, the largest are wanted first.
        <button onClick={() => order.set(sort, isSorted ? !order.isReversed : kind === "number")}>
          {header}
          {isSorted && (order.isReversed ? <ArrowDown /> : <ArrowUp />)}
        </button>
      ) : (
        <span className={kind === "actions" ? "unseen" : undefined}>{header}</span>
      )}
    </th>
  );
}
