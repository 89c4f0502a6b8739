//! What every list offers: a filter on names, sorting, paging and a choice of columns.

use std::cmp::Ordering;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use fancy_regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::answer::Serialized;
use crate::error::{ApiError, ApiResult};
use crate::input::{Flag, Parameters};
use crate::openapi::{Input, Operation};
use crate::tables::Object;

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 500;
/// For the filter, the sort key and the columns, each of which is paid for once per item.
const MAX_PARAMETER_BYTES: usize = 4096;
const BACKTRACK_LIMIT: usize = 10_000;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Wishes {
    page: Option<usize>,
    page_size: Option<usize>,
    name: String,
    use_regex: Flag,
    sort: String,
    sort_reverse: Flag,
    columns: String,
}

pub struct Listing {
    page: Option<Page>,
    filter: Filter,
    /// A field, with dots for those within others. Empty keeps the order given.
    sort: String,
    is_reversed: bool,
    columns: String,
}

#[derive(Clone, Copy)]
struct Page {
    /// From 1.
    number: usize,
    size: usize,
}

/// Neither minds the case.
enum Filter {
    Contains(String),
    Matches(Regex),
}

/// What is left to do for a [`Listing`] once its items have been described.
pub struct Narrowed {
    listing: Listing,
    total_count: usize,
    filtered_count: usize,
}

impl<S: Sync> FromRequestParts<S> for Listing {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        Self::new(Parameters::from_request_parts(parts, state).await?.0)
    }
}

pub type Listed<T> = Serialized<List<T>>;

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "{T}List")]
pub enum List<T> {
    Whole(Vec<T>),
    Page {
        filtered_count: usize,
        item_count: usize,
        items: Vec<T>,
        page: usize,
        page_count: usize,
        page_size: usize,
        total_count: usize,
    },
}

impl Input for Listing {
    fn describe(operation: &mut Operation) {
        operation.query::<Wishes>();
    }
}

impl Listing {
    pub fn all<T: Serialize>(self, items: impl IntoIterator<Item = T>) -> ApiResult<Listed<T>> {
        Serialized::standing_for(&self.of(items.into_iter().map(|item| json!(item)))?.0)
    }

    pub fn show<T: Serialize>(&self, item: T) -> ApiResult<Serialized<T>> {
        Serialized::standing_for(&self.with_chosen_columns(json!(item)))
    }

    fn new(Wishes { page, page_size, name, use_regex, sort, sort_reverse, columns }: Wishes) -> ApiResult<Self> {
        let refuse = |reason| Err(ApiError::BadRequest(reason));
        if [&name, &sort, &columns].iter().any(|text| text.len() > MAX_PARAMETER_BYTES) {
            return refuse(format!("name, sort and columns may each take {MAX_PARAMETER_BYTES} bytes"));
        }
        let page = page.map(|number| Page { number, size: page_size.unwrap_or(DEFAULT_PAGE_SIZE) });
        if page.is_some_and(|page| page.number == 0 || !(1..=MAX_PAGE_SIZE).contains(&page.size)) {
            let reason = format!("page counts from 1, and page_size is from 1 to {MAX_PAGE_SIZE}");
            return Err(ApiError::BadPage("invalid_pagination_parameters", reason));
        }
        let filter = if use_regex.0 {
            match RegexBuilder::new(&name).case_insensitive(true).backtrack_limit(BACKTRACK_LIMIT).build() {
                Ok(regex) => Filter::Matches(regex),
                Err(error) => return refuse(format!("name is not a regular expression: {error}")),
            }
        } else {
            Filter::Contains(name.to_lowercase())
        };
        Ok(Self { page, filter, sort, is_reversed: sort_reverse.0, columns })
    }

    pub fn of(self, items: impl IntoIterator<Item = Value>) -> ApiResult<Json<Value>> {
        let (items, rest) = self.narrow(Vec::from_iter(items), |item| item["name"].as_str().unwrap_or_default())?;
        rest.finish(items)
    }

    /// A single object, to which only the columns apply.
    pub fn one(&self, item: Value) -> Json<Value> {
        Json(self.with_chosen_columns(item))
    }

    /// Does all that can be done by names alone, so that items which will not be shown need not be described.
    pub fn narrow<T>(self, mut items: Vec<T>, name: fn(&T) -> &str) -> ApiResult<(Vec<T>, Narrowed)> {
        let total_count = items.len();
        items.retain(|item| self.filter.admits(name(item)));
        let filtered_count = items.len();
        if self.sort == "name" {
            items.sort_by(|a, b| name(a).cmp(name(b)));
        }
        if !self.sorts_by_description() {
            items = self.page_of(items)?;
        }
        Ok((items, Narrowed { listing: self, total_count, filtered_count }))
    }

    fn sorts_by_description(&self) -> bool {
        !matches!(&*self.sort, "" | "name")
    }

    fn page_of<T>(&self, mut ascending: Vec<T>) -> ApiResult<Vec<T>> {
        if self.is_reversed {
            ascending.reverse();
        }
        let Some(Page { number, size }) = self.page else { return Ok(ascending) };
        let start = (number - 1).saturating_mul(size);
        if start >= ascending.len() && number > 1 {
            let reason = format!("Page out of range, page: {number} page size: {size}, len: {}", ascending.len());
            return Err(ApiError::BadPage("page_out_of_range", reason));
        }
        Ok(ascending.into_iter().skip(start).take(size).collect())
    }

    fn with_chosen_columns(&self, item: Value) -> Value {
        match item {
            Value::Object(fields) if !self.columns.is_empty() => pick(fields, &Vec::from_iter(self.columns.split(','))),
            whole => whole,
        }
    }
}

impl Narrowed {
    pub fn list<T: Serialize>(self, items: impl IntoIterator<Item = T>) -> ApiResult<Listed<T>> {
        Serialized::standing_for(&self.finish(items.into_iter().map(|item| json!(item)).collect())?.0)
    }

    /// Sorts and pages items that have yet to be described, if `key` knows the field that is sorted by.
    pub fn sort_early<T>(&mut self, mut items: Vec<T>, key: fn(&str) -> Option<fn(&T) -> u64>) -> ApiResult<Vec<T>> {
        let Some(key) = key(&self.listing.sort) else { return Ok(items) };
        items.sort_by_key(key);
        self.listing.sort.clear();
        self.listing.page_of(items)
    }

    pub fn finish(self, mut items: Vec<Value>) -> ApiResult<Json<Value>> {
        let Self { listing, total_count, filtered_count } = self;
        if listing.sorts_by_description() {
            let path: Vec<_> = listing.sort.split('.').collect();
            items.sort_by(|a, b| compare(field(a, &path), field(b, &path)));
            items = listing.page_of(items)?;
        }
        let items: Vec<_> = items.into_iter().map(|item| listing.with_chosen_columns(item)).collect();
        let Some(page) = listing.page else { return Ok(Json(items.into())) };
        Ok(Json(json!({
            "filtered_count": filtered_count,
            "item_count": items.len(),
            "items": items,
            "page": page.number,
            "page_count": filtered_count.div_ceil(page.size),
            "page_size": page.size,
            "total_count": total_count,
        })))
    }
}

impl Filter {
    fn admits(&self, name: &str) -> bool {
        match self {
            Self::Contains(part) => part.is_empty() || name.to_lowercase().contains(part),
            Self::Matches(regex) => regex.is_match(name).unwrap_or(false),
        }
    }
}

/// For work that grows with the number of objects: the runtime's few threads carry the messages.
pub async fn off_the_runtime<T: Send + 'static>(work: impl FnOnce() -> ApiResult<T> + Send + 'static) -> ApiResult<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| ApiError::Unavailable(error.to_string()))?
}

/// Builds and serialises an answer that may be long.
pub async fn long_answer(build: impl FnOnce() -> ApiResult<Json<Value>> + Send + 'static) -> ApiResult<Response> {
    off_the_runtime(|| build().map(IntoResponse::into_response)).await
}

fn field<'v>(item: &'v Value, path: &[&str]) -> Option<&'v Value> {
    path.iter().try_fold(item, |value, name| value.get(name))
}

/// Items that lack the field come first.
fn compare(a: Option<&Value>, b: Option<&Value>) -> Ordering {
    fn key(value: Option<&Value>) -> (u8, f64, &str) {
        match value {
            Some(Value::Bool(flag)) => (1, u8::from(*flag).into(), ""),
            Some(Value::Number(number)) => (2, number.as_f64().unwrap_or_default(), ""),
            Some(Value::String(text)) => (3, 0.0, text),
            _ => (0, 0.0, ""),
        }
    }
    let (a, b) = (key(a), key(b));
    a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then(a.2.cmp(b.2))
}

fn pick(fields: Object, columns: &[&str]) -> Value {
    let chosen = fields.into_iter().filter_map(|(name, value)| {
        if columns.contains(&&*name) {
            return Some((name, value));
        }
        let Value::Object(inner) = value else { return None };
        let within: Vec<_> = columns.iter().filter_map(|it| it.strip_prefix(&name)?.strip_prefix('.')).collect();
        (!within.is_empty()).then(|| (name, pick(inner, &within)))
    });
    Value::Object(chosen.collect())
}

#[cfg(test)]
mod tests {
    use axum::extract::Query;

    use super::*;

    fn list(query: &str) -> Option<Value> {
        let items = [
            json!({ "name": "b", "stats": { "count": 10, "other": 0 } }),
            json!({ "name": "Ab" }),
            json!({ "name": "c", "stats": { "count": 9, "other": 0 } }),
        ];
        let Query(wishes) = Query::try_from_uri(&format!("/?{query}").parse().unwrap()).ok()?;
        Some(Listing::new(wishes).ok()?.of(items).ok()?.0)
    }

    #[test]
    fn items_are_filtered_then_sorted_then_paged() {
        for (query, expected) in [
            ("", "b Ab c"),
            ("sort=name", "Ab b c"),
            ("sort_reverse=true", "c Ab b"),
            ("sort=stats.count", "Ab c b"),
            ("sort=stats.count&sort_reverse=true&page=1&page_size=2", "b c"),
            ("name=B", "b Ab"),
            ("name=%5E%5Bac%5D&use_regex=true&page=2&page_size=1", "c"),
            ("name=none&page=1", ""),
        ] {
            let answer = list(query).unwrap();
            let items = answer.get("items").unwrap_or(&answer).as_array().unwrap();
            let names: Vec<_> = items.iter().map(|item| item["name"].as_str().unwrap()).collect();
            assert_eq!(names.join(" "), expected, "{query}");
        }
    }

    #[test]
    fn columns_reach_into_objects_and_need_not_include_the_sort_key() {
        let expected = json!([{}, { "stats": { "count": 10 } }, { "stats": { "count": 9 } }]);
        assert_eq!(list("columns=stats.count,absent&sort=name"), Some(expected));
    }

    #[test]
    fn impossible_wishes_are_refused() {
        let huge = format!("page={}&page_size=500", usize::MAX);
        for query in ["page=0", "page=x", "page=2", &huge, "page=1&page_size=0", "page=1&page_size=501"] {
            assert_eq!(list(query), None, "{query}");
        }
        assert_eq!(list("name=(&use_regex=true"), None);
    }
}
