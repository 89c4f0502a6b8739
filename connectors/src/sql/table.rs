//! Turns JSON objects into the statements that write them to a table. It does no I/O.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use leveret_flow::document::names;
use leveret_flow::json::each_member;

use super::database::{Column, Dialect, Step};
use super::value::Parameter;
use super::{Sql, Write};

/// Of one statement. SQLite takes 32,766 values, and MySQL's packets may be limited to 4 MiB.
const MOST_ROWS: usize = 256;
const MOST_VALUES: usize = 30_000;
const MOST_BYTES: usize = 1 << 20;
const MOST_STATEMENTS: usize = 256;

pub struct Table {
    dialect: Dialect,
    /// Quoted.
    name: String,
    pub columns: Vec<Column>,
    places: HashMap<String, usize>,
    write: Write,
    keys: Vec<usize>,
    ignores_unknown: bool,
    statements: HashMap<(Vec<usize>, usize), Arc<str>>,
}

#[derive(Debug, Default)]
pub struct Row {
    /// The places of the columns that it gives, with the keys last.
    columns: Vec<usize>,
    pub values: Vec<Parameter>,
}

impl Row {
    pub fn of_values(values: Vec<Parameter>) -> Self {
        Self { columns: Vec::new(), values }
    }
}

pub fn quoted(table: &str, dialect: Dialect) -> String {
    Vec::from_iter(table.split('.').map(|name| dialect.quote(name))).join(".")
}

impl Table {
    pub fn new(name: String, columns: Vec<Column>, dialect: Dialect, settings: &Sql) -> Result<Self> {
        // A name in other letters will do, unless another column has just that.
        let folded = columns.iter().map(|column| column.name.to_lowercase()).zip(0..);
        let places = folded.chain(columns.iter().map(|column| column.name.clone()).zip(0..)).collect();
        let (write, ignores_unknown, (keys, statements)) =
            (settings.write, settings.ignore_unknown_fields, Default::default());
        let mut table = Self { dialect, name, columns, places, write, keys, ignores_unknown, statements };
        let keys =
            settings.keys.iter().map(|key| table.place_of(key).with_context(|| table.unknown(key)).context("keys"));
        table.keys = keys.collect::<Result<_>>()?;
        Ok(table)
    }

    fn place_of(&self, name: &str) -> Option<usize> {
        self.places.get(name).or_else(|| self.places.get(&name.to_lowercase())).copied()
    }

    fn unknown(&self, name: &str) -> String {
        names::unknown("column", name, self.columns.iter().map(|column| column.name.as_str()))
    }

    /// A column that it does not name keeps its default, or its value.
    pub fn row(&self, object: &str) -> Result<Row> {
        ensure!(object.starts_with('{'), "a row must be a JSON object");
        let (mut fields, mut stranger) = (Vec::new(), None);
        each_member(object, |name, value| match self.place_of(&name) {
            Some(place) => fields.push((self.keys.contains(&place), place, value)),
            None => stranger = Some(name),
        })?;
        if let Some(name) = stranger.filter(|_| !self.ignores_unknown) {
            bail!("{}; ignore_unknown_fields would drop it", self.unknown(&name));
        }
        fields.sort_unstable();
        if let Some([(_, place, _), _]) = fields.windows(2).find(|pair| pair[0].1 == pair[1].1) {
            bail!("the column {:?} is given twice", self.columns[*place].name);
        }
        let has = |key: &&usize| fields.iter().any(|(_, place, value)| place == *key && *value != "null");
        if let Some(&key) = self.keys.iter().find(|key| !has(key)) {
            bail!("the key {:?} is missing", self.columns[key].name);
        }
        let least = if self.write == Write::Update { self.keys.len() + 1 } else { 1 };
        ensure!(fields.len() >= least, "the row has no field to write");
        let value = |&(_, place, json): &(bool, usize, &str)| {
            let Column { name, kind } = &self.columns[place];
            Parameter::of_json(json, *kind).with_context(|| format!("the field {name:?}"))
        };
        Ok(Row {
            values: fields.iter().map(value).collect::<Result<_>>()?,
            columns: fields.iter().map(|it| it.1).collect(),
        })
    }

    /// In order. For `update` there is one for each row.
    pub fn steps<'a>(&mut self, mut rows: &[&'a Row]) -> Vec<Step<'a>> {
        let mut steps = Vec::new();
        while !rows.is_empty() {
            let together;
            (together, rows) = rows.split_at(self.count_together(rows));
            let values = together.iter().flat_map(|row| &row.values).collect();
            steps.push(Step { sql: self.statement(&together[0].columns, together.len()), values });
        }
        steps
    }

    /// A power of two, so that few statements have to be prepared.
    fn count_together(&self, rows: &[&Row]) -> usize {
        let (columns, mut bytes, mut seen) = (&rows[0].columns, 0, HashSet::new());
        let most = if self.write == Write::Update { 1 } else { MOST_ROWS.min(MOST_VALUES / columns.len()) };
        let fitting = rows.iter().take(most).take_while(|row| {
            bytes += row.values.iter().map(Parameter::size).sum::<usize>();
            // PostgreSQL will not change a row twice in one statement.
            let is_new = self.keys.is_empty() || seen.insert(&row.values[row.values.len() - self.keys.len()..]);
            row.columns == *columns && bytes <= MOST_BYTES && is_new
        });
        1 << fitting.count().max(1).ilog2()
    }

    fn statement(&mut self, columns: &[usize], rows: usize) -> Arc<str> {
        let key = (columns.to_vec(), rows);
        if let Some(known) = self.statements.get(&key) {
            return known.clone();
        }
        if self.statements.len() >= MOST_STATEMENTS {
            self.statements.clear();
        }
        let sql = self.compose(columns, rows).into();
        self.statements.entry(key).or_insert(sql).clone()
    }

    fn compose(&self, columns: &[usize], rows: usize) -> String {
        let Self { dialect, name: table, .. } = self;
        let names = Vec::from_iter(columns.iter().map(|&place| dialect.quote(&self.columns[place].name)));
        let (others, keys) = names.split_at(names.len() - self.keys.len());
        let list = |items: &mut dyn Iterator<Item = String>| Vec::from_iter(items).join(", ");
        if self.write == Write::Update {
            let pairs = Vec::from_iter(
                names.iter().zip(1..).map(|(name, number)| format!("{name} = {}", dialect.mark(number))),
            );
            let (changes, conditions) = pairs.split_at(others.len());
            return format!("UPDATE {table} SET {} WHERE {}", changes.join(", "), conditions.join(" AND "));
        }
        let tuple = |row| format!("({})", list(&mut (1..=names.len()).map(|it| dialect.mark(row * names.len() + it))));
        let insert = format!("INSERT INTO {table} ({}) VALUES {}", names.join(", "), list(&mut (0..rows).map(tuple)));
        match (self.write, dialect) {
            (Write::Upsert, Dialect::Mysql) => {
                let changed = if others.is_empty() { keys } else { others };
                format!(
                    "{insert} ON DUPLICATE KEY UPDATE {}",
                    list(&mut changed.iter().map(|it| format!("{it} = VALUES({it})")))
                )
            }
            (Write::Upsert, _) if others.is_empty() => format!("{insert} ON CONFLICT ({}) DO NOTHING", keys.join(", ")),
            (Write::Upsert, _) => {
                let changes = list(&mut others.iter().map(|name| format!("{name} = excluded.{name}")));
                format!("{insert} ON CONFLICT ({}) DO UPDATE SET {changes}", keys.join(", "))
            }
            _ => insert,
        }
    }
}
