//! SQLite, on threads that may block, and kept to its one file.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use async_trait::async_trait;
use leveret_flow::allow::Allowed;
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{CachedStatement, ErrorCode, InterruptHandle, OpenFlags, ToSql, TransactionBehavior, params_from_iter};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use super::database::{Column, Database, Dialect, Kind, Refused, RowSender, STRAY_MARK, Step};
use super::value::Parameter;

/// How long another program's lock is waited for.
const BUSY_TIME: Duration = Duration::from_secs(5);
const LONGEST_VALUE: i32 = 128 << 20;

pub struct Connection {
    shared: Arc<Mutex<rusqlite::Connection>>,
    interrupter: InterruptHandle,
    address: Arc<str>,
}

/// A statement that never ends would keep its thread.
impl Drop for Connection {
    fn drop(&mut self) {
        self.interrupter.interrupt();
    }
}

/// `ATTACH` and `VACUUM INTO` would reach other files, and some pragmas change the whole process.
fn authorize(asked: AuthContext) -> Authorization {
    match asked.action {
        AuthAction::Pragma { pragma_name: "data_version" | "page_size" | "table_info", .. } => Authorization::Allow,
        AuthAction::Attach { .. } | AuthAction::Pragma { .. } => Authorization::Deny,
        _ => Authorization::Allow,
    }
}

/// The file must be there: a slip in its name would otherwise make an empty one.
pub async fn open(file: PathBuf, allowed: &'static Allowed, only_reads: bool) -> Result<Connection> {
    let address = Arc::<str>::from(file.to_string_lossy());
    let open = move || {
        let access = if only_reads { OpenFlags::SQLITE_OPEN_READ_ONLY } else { OpenFlags::SQLITE_OPEN_READ_WRITE };
        let flags = access | OpenFlags::SQLITE_OPEN_NOFOLLOW | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = rusqlite::Connection::open_with_flags(allowed.directories.permit(&file)?.path(), flags)?;
        connection.busy_timeout(BUSY_TIME)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, true)?;
        connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, LONGEST_VALUE)?;
        connection.set_prepared_statement_cache_capacity(64);
        connection.authorizer(Some(authorize))?;
        anyhow::Ok(connection)
    };
    let connection = spawn_blocking(open).await?.map_err(|it| anyhow::anyhow!("cannot open {address:?}: {it}"))?;
    Ok(Connection { interrupter: connection.get_interrupt_handle(), shared: Arc::new(connection.into()), address })
}

/// Its source says the same again.
fn explain(error: rusqlite::Error) -> Error {
    anyhow::anyhow!("{error}")
}

/// For an error while values are at work. Functions such as `json` refuse theirs with the general code.
fn blame(error: rusqlite::Error) -> Error {
    use ErrorCode::{ConstraintViolation, TooBig, TypeMismatch, Unknown};
    let is_about_values =
        matches!(error.sqlite_error_code(), Some(ConstraintViolation | TooBig | TypeMismatch | Unknown));
    if is_about_values && !error.to_string().starts_with("no such") {
        Refused(error.to_string()).into()
    } else {
        explain(error)
    }
}

fn prepare<'a>(connection: &'a rusqlite::Connection, sql: &str, values: usize) -> Result<CachedStatement<'a>> {
    let statement = connection.prepare_cached(sql).map_err(explain)?;
    ensure!(statement.parameter_count() == values, STRAY_MARK);
    Ok(statement)
}

impl ToSql for Parameter {
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        // A number that a float cannot hold is left to its column, which may keep it as text.
        let is_exact = |text: &str, float: &f64| serde_json::to_string(float).is_ok_and(|written| written == text);
        let value = match self {
            Self::Null => ValueRef::Null,
            Self::Bool(flag) => ValueRef::Integer((*flag).into()),
            Self::Number(text) if let Ok(integer) = text.parse() => ValueRef::Integer(integer),
            Self::Number(text) if let Some(float) = text.parse().ok().filter(|it| is_exact(text, it)) => {
                ValueRef::Real(float)
            }
            Self::Number(text) | Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Binary(bytes) => ValueRef::Blob(bytes),
        };
        value.to_sql(place)
    }
}

impl Connection {
    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut rusqlite::Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.shared.clone();
        spawn_blocking(move || work(&mut shared.lock().unwrap_or_else(PoisonError::into_inner))).await?
    }
}

#[async_trait]
impl Database for Connection {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn address(&self) -> Arc<str> {
        self.address.clone()
    }

    async fn columns(&mut self, query: &str) -> Result<Vec<Column>> {
        let query = query.to_owned();
        self.blocking(move |connection| {
            // Only a read notices that another program has changed the schema.
            connection.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(())).map_err(explain)?;
            let describe = |column: rusqlite::Column| {
                let is_binary = column.decl_type().is_some_and(|it| it.to_ascii_uppercase().contains("BLOB"));
                Column { name: column.name().to_owned(), kind: if is_binary { Kind::Binary } else { Kind::Plain } }
            };
            Ok(connection.prepare(&query).map_err(explain)?.columns().map(describe).collect())
        })
        .await
    }

    async fn query(
        &mut self,
        query: &str,
        columns: &[Column],
        values: Vec<Parameter>,
        mut out: RowSender,
    ) -> Result<()> {
        let (query, width, runtime) = (query.to_owned(), columns.len(), Handle::current());
        self.blocking(move |connection| {
            let mut statement = prepare(connection, &query, values.len())?;
            let mut rows = statement.query(params_from_iter(&values)).map_err(blame)?;
            while let Some(row) = rows.next().map_err(blame)? {
                for place in 0..width {
                    match row.get_ref(place)? {
                        ValueRef::Null => out.value(&())?,
                        ValueRef::Integer(number) => out.value(&number)?,
                        ValueRef::Real(number) => out.float(number)?,
                        ValueRef::Text(text) => {
                            out.value(str::from_utf8(text).context("a text is not UTF-8: cast it to BLOB")?)?
                        }
                        ValueRef::Blob(bytes) => out.binary(bytes)?,
                    }
                }
                if out.is_full() {
                    runtime.block_on(out.flush())?;
                }
            }
            // Its lock on the file is not kept while the last rows wait.
            drop(rows);
            runtime.block_on(out.flush())
        })
        .await
    }

    async fn transact(&mut self, steps: &[Step<'_>]) -> Result<Vec<u64>> {
        let own = |step: &Step| (step.sql.clone(), Vec::from_iter(step.values.iter().map(|&value| value.clone())));
        let steps = Vec::from_iter(steps.iter().map(own));
        self.blocking(move |connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(explain)?;
            let execute = |(sql, values): &(Arc<str>, Vec<Parameter>)| {
                let mut statement = prepare(&transaction, sql, values.len())?;
                let mut rows = statement.query(params_from_iter(values)).map_err(blame)?;
                while rows.next().map_err(blame)?.is_some() {}
                Ok(transaction.changes())
            };
            let found = steps.iter().map(execute).collect::<Result<_>>()?;
            transaction.commit().map_err(blame).map(|()| found)
        })
        .await
    }
}
