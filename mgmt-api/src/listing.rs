//! What every list offers: a filter on names, sorting, paging and a choice of columns.

mod columns;

use std::cmp::Ordering;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use fancy_regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::columns::Columns;
use crate::answer::Serialized;
use crate::error::{ApiError, ApiResult};
use crate::input::{Flag, Parameters};
use crate::openapi::{Input, Operation};

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 500;
/// For the filter, the sort key and the columns, each of which is paid for once per item.
const MAX_PARAMETER_BYTES: usize = 4096;
const BACKTRACK_LIMIT: usize = 10_000;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Wishes {
    /// From 1. With it, a list comes as an object with `items` and counts.
    page: Option<usize>,
    /// 100 by default, and 500 at most.
    page_size: Option<usize>,
    /// Keeps the items of a list whose name contains this, in any case.
    name: String,
    /// Takes `name` as a regular expression.
    #[schemars(with = "Option<bool>")]
    use_regex: Option<String>,
    /// Keeps the items of a list that have this in any of their texts, in any case.
    search: String,
    /// The field to order a list by, with dots for a field within another.
    sort: String,
    sort_reverse: Flag,
    /// The fields to keep, with commas between them. All others are left out, even those that the schema requires.
    columns: String,
}

pub struct Listing {
    page: Option<Page>,
    filter: Option<Filter>,
    /// In lower case. Empty keeps all.
    search: String,
    /// Empty keeps the order given.
    sort: String,
    is_reversed: bool,
    /// Empty keeps all.
    columns: Vec<String>,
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
    is_paged: bool,
}

pub type SortKey<T> = fn(&T) -> u64;
pub type Listed<T> = Serialized<List<T>>;

/// A page if `page` was given, and else all the items.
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

impl<S: Sync> FromRequestParts<S> for Listing {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        Self::new(Parameters::from_request_parts(parts, state).await?.0)
    }
}

impl Input for Listing {
    fn describe(operation: &mut Operation) {
        operation.query::<Wishes>();
    }
}

impl Listing {
    fn new(
        Wishes { page, page_size, name, use_regex, search, sort, sort_reverse, columns }: Wishes,
    ) -> ApiResult<Self> {
        if [&name, &search, &sort, &columns].iter().any(|text| text.len() > MAX_PARAMETER_BYTES) {
            return Err(ApiError::BadRequest(format!(
                "name, search, sort and columns may each take {MAX_PARAMETER_BYTES} bytes"
            )));
        }
        let page = page.map(|number| Page { number, size: page_size.unwrap_or(DEFAULT_PAGE_SIZE) });
        if page.is_some_and(|page| page.number == 0 || !(1..=MAX_PAGE_SIZE).contains(&page.size)) {
            let reason = format!("page counts from 1, and page_size is from 1 to {MAX_PAGE_SIZE}");
            return Err(ApiError::BadPage("invalid_pagination_parameters", reason));
        }
        let filter = match use_regex.is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
            _ if name.is_empty() => None,
            true => Some(Filter::Matches(name_pattern(&name)?)),
            false => Some(Filter::Contains(name.to_lowercase())),
        };
        let columns = columns.split(',').map(str::trim).filter(|it| !it.is_empty()).map(Into::into).collect();
        Ok(Self { page, filter, search: search.to_lowercase(), sort, is_reversed: sort_reverse.0, columns })
    }

    /// For items that cost little to describe.
    pub fn all<T: Serialize>(self, items: impl IntoIterator<Item = T>) -> ApiResult<Listed<T>> {
        let needs_names = self.filter.is_some() || self.sort == "name";
        let name = |item: &T| if needs_names { json!(item)["name"].take() } else { Value::Null };
        let named = items.into_iter().map(|item| (name(&item), item)).collect();
        let (named, rest) = self.narrow(named, |(name, _)| name.as_str().unwrap_or_default())?;
        rest.list(named.into_iter().map(|(_, item)| item))
    }

    /// A single object, to which only the columns apply.
    pub fn show<T: Serialize>(&self, item: T) -> ApiResult<Serialized<T>> {
        Serialized::standing_for(&self.columns_of(item))
    }

    /// Does all that can be done by names alone, so that items which will not be shown need not be described.
    pub fn narrow<T>(self, mut items: Vec<T>, name: fn(&T) -> &str) -> ApiResult<(Vec<T>, Narrowed)> {
        let total_count = items.len();
        if let Some(filter) = &self.filter {
            items.retain(|item| filter.admits(name(item)));
        }
        let mut rest = Narrowed { total_count, filtered_count: items.len(), is_paged: false, listing: self };
        match &*rest.listing.sort {
            _ if !rest.listing.search.is_empty() => return Ok((items, rest)),
            "" => {}
            "name" => items.sort_by(|a, b| name(a).cmp(name(b))),
            _ => return Ok((items, rest)),
        }
        Ok((rest.page_of(items)?, rest))
    }

    fn columns_of<T>(&self, item: T) -> Columns<'_, T> {
        Columns { item, chosen: &self.columns }
    }
}

impl Narrowed {
    /// Sorts and pages items that have yet to be described, if `key` knows the field that is sorted by.
    pub fn sort_early<T>(&mut self, mut items: Vec<T>, key: fn(&str) -> Option<SortKey<T>>) -> ApiResult<Vec<T>> {
        let Some(key) = key(&self.listing.sort).filter(|_| !self.is_paged && self.listing.search.is_empty()) else {
            return Ok(items);
        };
        items.sort_by_key(key);
        self.page_of(items)
    }

    pub fn list<T: Serialize>(mut self, items: impl IntoIterator<Item = T>) -> ApiResult<Listed<T>> {
        let mut items = Vec::from_iter(items);
        if !self.is_paged {
            items = self.found_and_sorted(items);
            self.filtered_count = items.len();
            items = self.page_of(items)?;
        }
        let items: Vec<_> = items.into_iter().map(|item| self.listing.columns_of(item)).collect();
        Serialized::standing_for(&match self.listing.page {
            None => List::Whole(items),
            Some(Page { number, size }) => List::Page {
                filtered_count: self.filtered_count,
                item_count: items.len(),
                items,
                page: number,
                page_count: self.filtered_count.div_ceil(size),
                page_size: size,
                total_count: self.total_count,
            },
        })
    }

    fn found_and_sorted<T: Serialize>(&self, items: Vec<T>) -> Vec<T> {
        let (search, pointer) = (&self.listing.search, format!("/{}", self.listing.sort.replace('.', "/")));
        let key = |item: &T| {
            let mut fields = Some(json!(item)).filter(|fields| search.is_empty() || mentions(fields, search))?;
            Some(fields.pointer_mut(&pointer).map(Value::take).unwrap_or_default())
        };
        let mut keyed: Vec<_> = items.into_iter().filter_map(|item| Some((key(&item)?, Box::new(item)))).collect();
        keyed.sort_by(|(a, _), (b, _)| compare(a, b));
        keyed.into_iter().map(|(_, item)| *item).collect()
    }

    fn page_of<T>(&mut self, mut ascending: Vec<T>) -> ApiResult<Vec<T>> {
        self.is_paged = true;
        if self.listing.is_reversed {
            ascending.reverse();
        }
        let Some(Page { number, size }) = self.listing.page else { return Ok(ascending) };
        let start = (number - 1).saturating_mul(size);
        if start >= ascending.len() && number > 1 {
            let reason = format!("Page out of range, page: {number} page size: {size}, len: {}", ascending.len());
            return Err(ApiError::BadPage("page_out_of_range", reason));
        }
        Ok(ascending.into_iter().skip(start).take(size).collect())
    }
}

impl Filter {
    fn admits(&self, name: &str) -> bool {
        match self {
            Self::Contains(part) => name.to_lowercase().contains(part),
            Self::Matches(regex) => regex.is_match(name).unwrap_or(false),
        }
    }
}

/// It does not mind the case.
pub fn name_pattern(text: &str) -> ApiResult<Regex> {
    let built = RegexBuilder::new(text).case_insensitive(true).backtrack_limit(BACKTRACK_LIMIT).build();
    built.map_err(|error| ApiError::BadRequest(format!("the name's pattern is not a regular expression: {error}")))
}

fn mentions(value: &Value, part: &str) -> bool {
    match value {
        Value::String(text) => text.to_lowercase().contains(part),
        Value::Array(items) => items.iter().any(|item| mentions(item, part)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, part)),
        _ => false,
    }
}

/// Items that lack the field come first.
fn compare(a: &Value, b: &Value) -> Ordering {
    fn key(value: &Value) -> (u8, f64, &str) {
        match value {
            Value::Bool(flag) => (1, u8::from(*flag).into(), ""),
            Value::Number(number) => (2, number.as_f64().unwrap_or_default(), ""),
            Value::String(text) => (3, 0.0, text),
            _ => (0, 0.0, ""),
        }
    }
    let (a, b) = (key(a), key(b));
    a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then(a.2.cmp(b.2))
}

#[cfg(test)]
mod tests {
    use axum::extract::Query;

    use super::*;

    fn list(query: &str) -> Option<Value> {
        let items = [
            json!({ "name": "b", "stats": { "count": 10, "other": 0 } }),
            json!({ "name": "Ab" }),
            json!({ "name": "c", "stats": { "count": 9, "other": ["Dark red"] } }),
        ];
        let Query(wishes) = Query::try_from_uri(&format!("/?{query}").parse().unwrap()).ok()?;
        Some(Listing::new(wishes).ok()?.all(items).ok()?.parsed())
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
            ("search=RED&sort=name&page=1&page_size=1", "c"),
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
