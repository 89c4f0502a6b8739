import type { components, paths } from "./schema";

export type Schemas = components["schemas"];
export type Table = Record<string, unknown>;

export type Method = "get" | "put" | "post" | "patch" | "delete";
export type Route<M extends Method> = { [R in keyof paths]: paths[R][M] extends undefined ? never : R }[keyof paths];

type Json<T> = T extends { content: { "application/json": infer Content } } ? Content : undefined;

type InputOf<Operation> = Operation extends { parameters: infer Parameters; requestBody?: infer Body }
  ? Omit<Parameters, "header" | "cookie"> & { body?: Json<NonNullable<Body>> }
  : never;

type AnswerOf<Operation> = Operation extends { responses: { 200: infer Ok } } ? Json<Ok> : undefined;

export type Input<M extends Method, R extends Route<M>> = InputOf<paths[R][M]>;
export type Answer<M extends Method, R extends Route<M>> = AnswerOf<paths[R][M]>;

export interface Page<Item> {
  items: Item[];
  page: number;
  page_count: number;
  page_size: number;
  filtered_count: number;
  total_count: number;
  /** The nodes that did not answer, from the header that names them. */
  missing?: string[];
}

export type ItemOf<R extends Route<"get">> = Extract<Answer<"get", R>, unknown[]>[number];
