//! PostgreSQL. Values go to it as text, which it reads by its own rules, and it turns what it gives into JSON itself.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Error, Result, anyhow, ensure};
use async_trait::async_trait;
use bytes::BytesMut;
use futures_util::TryStreamExt;
use futures_util::future::join;
use futures_util::stream::FuturesOrdered;
use leveret_flow::allow::Allowed;
use leveret_flow::component::{Secret, Span};
use leveret_flow::endpoint::{Described, Purpose, Service};
use leveret_flow::net::{connect, within};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_postgres::config::SslMode;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::types::{self, Format, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Config, RowStream, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::database::{Column, Database, Dialect, Kind, Refused, RowSender, STRAY_MARK, Step, subquery};
use super::value::{Parameter, in_utc};
use crate::server::{self, Trust, exposed};

const MOST_PREPARED: usize = 256;
/// The starts of the states that blame values: cardinality, data, integrity, triggers, views' checks, generated columns,
/// a limit such as that of an index entry, and `RAISE`.
const ABOUT_VALUES: [&str; 8] = ["21", "22", "23", "27", "44", "428C9", "54000", "P0"];

/// A PostgreSQL database.
#[derive(Deserialize, JsonSchema)]
pub struct Postgres {
    /// The server's name or address.
    host: String,
    /// The server's port.
    #[serde(default = "port")]
    port: u16,
    /// The database's name.
    database: String,
    /// Who logs in.
    user: String,
    /// The user's password.
    password: Option<Secret>,
    /// Whether the connection must have TLS.
    #[serde(default = "server::yes")]
    tls: bool,
    #[serde(flatten)]
    trust: Trust,
    /// How long connecting may take.
    #[serde(default = "server::timeout")]
    timeout: Span,
}

fn port() -> u16 {
    5432
}

impl Postgres {
    pub(super) async fn connect(&self, allowed: &Allowed, only_reads: bool, limit: Span) -> Result<Connection> {
        let address = format!("postgres://{}:{}/{}", self.host, self.port, self.database);
        let connecting = async {
            let mut config = Config::new();
            config
                .user(&self.user)
                .password(exposed(&self.password))
                .dbname(&self.database)
                .application_name("leveret");
            config.ssl_mode(if self.tls { SslMode::Require } else { SslMode::Disable });
            let mut tls = MakeRustlsConnect::new((*self.trust.configure().await?).clone());
            let tls = MakeTlsConnect::<TcpStream>::make_tls_connect(&mut tls, &self.host)?;
            let (client, connection) =
                config.connect_raw(connect(allowed, &self.host, self.port).await?, tls).await.map_err(explain)?;
            let mut task = JoinSet::new();
            task.spawn(async { drop(connection.await) });
            // A statement that has been given up would otherwise keep its locks.
            let limit = format!("; SET LOCAL statement_timeout = {}", limit.0.as_millis().min(i32::MAX as u128));
            let start = if only_reads { " READ ONLY" } else { &limit };
            let begin = format!("BEGIN{start}; SET LOCAL TimeZone = 'UTC'; SET LOCAL extra_float_digits = 3");
            Ok(Connection { client, begin, prepared: HashMap::new(), address: address.as_str().into(), _task: task })
        };
        within(self.timeout, connecting).await.context(address)
    }
}

impl Described for Postgres {
    const TYPE: &str = "postgres";
    const PURPOSE: Purpose = Purpose::Sql;
    const SECRETS_GO_TO: &[&str] = &["host", "port", "tls", "ca_certificate"];
}

#[async_trait]
impl Service for Postgres {
    fn check(&self) -> Result<()> {
        server::check_host(&self.host).and(server::check_timeout(self.timeout)).and(self.trust.check(self.tls))
    }

    fn hosts(&self) -> Result<Vec<(String, u16)>> {
        Ok(vec![(self.host.clone(), self.port)])
    }

    async fn test(self: Arc<Self>, allowed: &'static Allowed) -> Result<String> {
        let connection = self.connect(allowed, true, self.timeout).await?;
        let asking = async { connection.client.query_one("SHOW server_version", &[]).await.map_err(explain) };
        Ok(format!("logged in to PostgreSQL {}", within(self.timeout, asking).await?.try_get::<_, &str>(0)?))
    }
}

pub struct Connection {
    client: Client,
    /// Settings last for a transaction, since behind a pooler the session is shared with other programs.
    begin: String,
    prepared: HashMap<Arc<str>, Statement>,
    address: Arc<str>,
    /// Dropping it closes the connection.
    _task: JoinSet<()>,
}

fn explain(error: tokio_postgres::Error) -> Error {
    error
        .as_db_error()
        .map(|cause| anyhow!("{} ({})", cause.message(), cause.code().code()))
        .unwrap_or_else(|| error.into())
}

/// For an error while values are at work.
fn blame(error: tokio_postgres::Error) -> Error {
    match error.as_db_error().filter(|cause| ABOUT_VALUES.iter().any(|start| cause.code().code().starts_with(start))) {
        Some(cause) => Refused(Vec::from_iter([cause.message()].into_iter().chain(cause.detail())).join(": ")).into(),
        None => explain(error),
    }
}

async fn pass_on(rows: RowStream, columns: &[Column], out: &mut RowSender) -> Result<()> {
    let mut rows = std::pin::pin!(rows);
    while let Some(row) = rows.try_next().await.map_err(blame)? {
        for (place, column) in columns.iter().enumerate() {
            match column.kind {
                Kind::Binary if let Some(bytes) = row.try_get(place)? => out.binary(bytes)?,
                Kind::Binary => out.json(b"null"),
                _ => out.json(row.try_get::<_, Option<&str>>(place)?.unwrap_or("null").as_bytes()),
            }
        }
        if out.is_full() {
            out.flush().await?;
        }
    }
    Ok(())
}

impl Connection {
    async fn prepare(&mut self, sql: &str, values: usize) -> Result<Statement> {
        if let Some(known) = self.prepared.get(sql) {
            return Ok(known.clone());
        }
        if self.prepared.len() >= MOST_PREPARED {
            self.prepared.clear();
        }
        let statement = self.client.prepare(sql).await.map_err(explain)?;
        ensure!(statement.params().len() == values, STRAY_MARK);
        Ok(self.prepared.entry(sql.into()).or_insert(statement).clone())
    }
}

#[async_trait]
impl Database for Connection {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn address(&self) -> Arc<str> {
        self.address.clone()
    }

    async fn columns(&mut self, query: &str) -> Result<Vec<Column>> {
        let kind = |of: &Type| match *of {
            Type::BYTEA => Kind::Binary,
            Type::JSON | Type::JSONB => Kind::Json,
            Type::TIMESTAMP => Kind::Time,
            _ if matches!(of.kind(), types::Kind::Array(_)) => Kind::Array,
            _ => Kind::Plain,
        };
        let statement = self.client.prepare(query).await.map_err(explain)?;
        Ok(statement.columns().iter().map(|it| Column { name: it.name().to_owned(), kind: kind(it.type_()) }).collect())
    }

    async fn query(
        &mut self,
        query: &str,
        columns: &[Column],
        values: Vec<Parameter>,
        mut out: RowSender,
    ) -> Result<()> {
        let select = |column: &Column| {
            let name = Dialect::Postgres.quote(&column.name);
            if column.kind == Kind::Binary { format!("r.{name}") } else { format!("to_json(r.{name})::text") }
        };
        let sql =
            format!("SELECT {} FROM {} AS r", Vec::from_iter(columns.iter().map(select)).join(", "), subquery(query));
        let statement = self.prepare(&sql, values.len()).await?;
        let (begun, rows) =
            join(self.client.batch_execute(&self.begin), self.client.query_raw(&statement, &values)).await;
        begun.map_err(explain)?;
        let passed = async { pass_on(rows.map_err(blame)?, columns, &mut out).await }.await;
        if passed.as_ref().err().is_none_or(Error::is::<Refused>) {
            self.client.batch_execute("ROLLBACK").await.map_err(explain)?;
        }
        passed?;
        out.flush().await
    }

    async fn transact(&mut self, steps: &[Step<'_>]) -> Result<Vec<u64>> {
        let mut statements = Vec::with_capacity(steps.len());
        for step in steps {
            statements.push(self.prepare(&step.sql, step.values.len()).await?);
        }
        let client = &self.client;
        client.batch_execute(&self.begin).await.map_err(explain)?;
        // All are sent at once, each when it is first polled, and so in order.
        let mut running = FuturesOrdered::new();
        for (step, statement) in steps.iter().zip(&statements) {
            running.push_back(client.execute_raw(statement, step.values.iter().copied()));
        }
        let found = running.try_collect().await.map_err(blame);
        client.batch_execute(if found.is_ok() { "COMMIT" } else { "ROLLBACK" }).await.map_err(blame).and(found)
    }
}

impl ToSql for Parameter {
    fn to_sql(&self, wanted: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        let time;
        out.extend_from_slice(match self {
            Self::Null => return Ok(IsNull::Yes),
            Self::Bool(true) => b"true",
            Self::Bool(false) => b"false",
            // It would drop the offset.
            Self::Text(text) if *wanted == Type::TIMESTAMP => {
                time = in_utc(text);
                time.as_ref().unwrap_or(text).as_bytes()
            }
            Self::Number(text) | Self::Text(text) => text.as_bytes(),
            Self::Binary(bytes) => bytes,
        });
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, wanted: &Type) -> Format {
        let base = std::iter::successors(Some(wanted), |of| {
            if let types::Kind::Domain(base) = of.kind() { Some(base) } else { None }
        });
        if base.last() == Some(&Type::BYTEA) { Format::Binary } else { Format::Text }
    }

    to_sql_checked!();
}
