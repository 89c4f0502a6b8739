//! MySQL and MariaDB.

use std::sync::Arc;

use anyhow::{Context, Error, Result, anyhow, ensure};
use async_trait::async_trait;
use leveret_flow::allow::Allowed;
use leveret_flow::component::{Secret, Span};
use leveret_flow::endpoint::{Described, Purpose, Service};
use leveret_flow::net::within;
use mysql_async::consts::ColumnType::*;
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, OptsBuilder, Params, SslOpts, Statement, Value};
use schemars::JsonSchema;
use serde::Deserialize;

use super::database::{Column, Database, Dialect, Kind, Refused, RowSender, STRAY_MARK, Step};
use super::value::Parameter;
use crate::server::{self, Trust, exposed};

const BINARY_CHARACTER_SET: u16 = 63;
/// The starts of the states that blame values: a cut value, cardinality, data, integrity, a view's check, and `SIGNAL`.
const ABOUT_VALUES: [&str; 6] = ["01", "21", "22", "23", "44", "45"];
/// The same among those with a general state: no default, a wrong value, a generated column, a check, no partition,
/// and text that does not fit the character set.
const CODES_ABOUT_VALUES: [u16; 10] = [1364, 1366, 1525, 1526, 1906, 3105, 3819, 1267, 3854, 3988];
/// Without the strict mode it would cut values to fit. Back pressure may keep a query's rows waiting for long.
const SESSION: &str = "SET time_zone = '+00:00', net_write_timeout = 86400, \
    sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES')";

/// A MySQL or MariaDB database.
#[derive(Deserialize, JsonSchema)]
pub struct Mysql {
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
    3306
}

impl Mysql {
    async fn tls(&self) -> Result<SslOpts> {
        let own = |pem: &str| pem.as_bytes().to_vec().into();
        let identity = self.trust.identity().map(|(chain, key)| ClientIdentity::new(own(chain), own(key)));
        let options = SslOpts::default().with_disable_built_in_roots(true).with_client_identity(identity);
        Ok(options.with_root_certs(self.trust.authorities().await?.into_iter().map(Into::into).collect()))
    }

    pub(super) async fn connect(&self, allowed: &Allowed, only_reads: bool) -> Result<Connection> {
        let address = format!("mysql://{}:{}/{}", self.host, self.port, self.database);
        let connecting = async {
            let addresses = Vec::from_iter(allowed.resolve(&self.host, self.port).await?.iter().map(|it| it.ip()));
            let options =
                OptsBuilder::default().ip_or_hostname(&self.host).tcp_port(self.port).resolved_ips(Some(addresses));
            let options =
                options.user(Some(&self.user)).pass(Some(exposed(&self.password))).db_name(Some(&self.database));
            // It would otherwise change to a Unix socket that the server names.
            let options = options.prefer_socket(false).client_found_rows(true).stmt_cache_size(64);
            let options = options.ssl_opts(if self.tls { Some(self.tls().await?) } else { None });
            let mut connection = Conn::new(options).await.map_err(explain)?;
            for command in [SESSION].into_iter().chain(only_reads.then_some("SET SESSION TRANSACTION READ ONLY")) {
                connection.query_drop(command).await.map_err(explain)?;
            }
            let largest: Option<mysql_async::Row> =
                connection.query_first("SELECT @@max_allowed_packet").await.map_err(explain)?;
            let largest_packet = largest.and_then(|row| row.get_opt(0)?.ok()).unwrap_or(usize::MAX);
            Ok(Connection { connection, largest_packet, can_undo: true, address: address.as_str().into() })
        };
        within(self.timeout, connecting).await.context(address)
    }
}

impl Described for Mysql {
    const TYPE: &str = "mysql";
    const PURPOSE: Purpose = Purpose::Sql;
    const SECRETS_GO_TO: &[&str] = &["host", "port", "tls", "ca_certificate"];
}

#[async_trait]
impl Service for Mysql {
    fn check(&self) -> Result<()> {
        server::check_host(&self.host).and(server::check_timeout(self.timeout)).and(self.trust.check(self.tls))
    }

    fn hosts(&self) -> Result<Vec<(String, u16)>> {
        Ok(vec![(self.host.clone(), self.port)])
    }

    async fn test(self: Arc<Self>, allowed: &'static Allowed) -> Result<String> {
        let (major, minor, patch) = self.connect(allowed, true).await?.connection.server_version();
        Ok(format!("logged in to a server of version {major}.{minor}.{patch}"))
    }
}

pub struct Connection {
    connection: Conn,
    largest_packet: usize,
    can_undo: bool,
    address: Arc<str>,
}

fn explain(error: mysql_async::Error) -> Error {
    match error {
        mysql_async::Error::Server(cause) => anyhow!("{} ({})", cause.message, cause.code),
        mysql_async::Error::Io(cause) => anyhow!("{cause}"),
        other => anyhow!("{other}"),
    }
}

/// For an error while values are at work.
fn blame(error: mysql_async::Error) -> Error {
    match error {
        mysql_async::Error::Server(cause)
            if ABOUT_VALUES.iter().any(|start| cause.state.starts_with(start))
                || CODES_ABOUT_VALUES.contains(&cause.code) =>
        {
            Refused(cause.message).into()
        }
        other => explain(other),
    }
}

fn bind<'a>(values: impl IntoIterator<Item = &'a Parameter>) -> Params {
    let convert = |value: &Parameter| match value {
        Parameter::Null => Value::NULL,
        Parameter::Bool(flag) => Value::Int((*flag).into()),
        // A text would be compared as a float, and a float would lose digits.
        Parameter::Number(text) => {
            text.parse().map(Value::Int).or(text.parse().map(Value::UInt)).unwrap_or(text.into())
        }
        Parameter::Text(text) => text.into(),
        Parameter::Binary(bytes) => Value::Bytes(bytes.clone()),
    };
    Vec::from_iter(values.into_iter().map(convert)).into()
}

fn kind_of(column: &mysql_async::Column) -> Kind {
    match column.column_type() {
        MYSQL_TYPE_JSON => Kind::Json,
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => Kind::Time,
        MYSQL_TYPE_STRING
        | MYSQL_TYPE_VAR_STRING
        | MYSQL_TYPE_VARCHAR
        | MYSQL_TYPE_BLOB
        | MYSQL_TYPE_TINY_BLOB
        | MYSQL_TYPE_MEDIUM_BLOB
        | MYSQL_TYPE_LONG_BLOB
        | MYSQL_TYPE_GEOMETRY
        | MYSQL_TYPE_VECTOR => match column.character_set() {
            BINARY_CHARACTER_SET => Kind::Binary,
            _ => Kind::Text,
        },
        _ => Kind::Plain,
    }
}

fn fraction(microseconds: u32) -> String {
    format!(".{microseconds:06}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

fn write(value: Value, column: &mysql_async::Column, out: &mut RowSender) -> Result<()> {
    match (value, column.column_type()) {
        (Value::NULL, _) => out.value(&()),
        (Value::Int(number), _) => out.value(&number),
        (Value::UInt(number), _) => out.value(&number),
        (Value::Float(number), _) => out.float(number),
        (Value::Double(number), _) => out.float(number),
        (Value::Date(year, month, day, ..), MYSQL_TYPE_DATE) => out.value(&format!("{year:04}-{month:02}-{day:02}")),
        (Value::Date(year, month, day, hour, minute, second, micros), of) => {
            let (fraction, zone) = (fraction(micros), if of == MYSQL_TYPE_TIMESTAMP { "+00:00" } else { "" });
            out.value(&format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{fraction}{zone}"))
        }
        (Value::Time(is_negative, days, hours, minute, second, micros), _) => {
            let (sign, hours) = (if is_negative { "-" } else { "" }, u64::from(days) * 24 + u64::from(hours));
            out.value(&format!("{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(micros)))
        }
        (Value::Bytes(bytes), MYSQL_TYPE_BIT) => {
            out.value(&bytes.iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte)))
        }
        (Value::Bytes(bytes), MYSQL_TYPE_JSON | MYSQL_TYPE_NEWDECIMAL | MYSQL_TYPE_DECIMAL) => {
            // ZEROFILL pads with zeros, which JSON does not allow.
            let padding = bytes.windows(2).take_while(|pair| pair[0] == b'0' && pair[1].is_ascii_digit()).count();
            out.json(&bytes[padding..]);
            Ok(())
        }
        (Value::Bytes(bytes), _) if kind_of(column) == Kind::Binary => out.binary(&bytes),
        (Value::Bytes(bytes), _) => out.value(str::from_utf8(&bytes).context("a text is not UTF-8")?),
    }
}

impl Connection {
    async fn prepare(&mut self, sql: &str, values: usize) -> Result<Statement> {
        let statement = self.connection.prep(sql).await.map_err(explain)?;
        ensure!(usize::from(statement.num_params()) == values, STRAY_MARK);
        Ok(statement)
    }

    async fn execute(&mut self, Step { sql, values }: &Step<'_>) -> Result<u64> {
        let statement = self.prepare(sql, values.len()).await?;
        // The server would close the connection.
        let (bytes, most) = (values.iter().map(|it| it.size() + 12).sum::<usize>(), self.largest_packet);
        ensure!(bytes < most, Refused("it is larger than the server's max_allowed_packet".into()));
        self.connection.exec_drop(statement, bind(values.iter().copied())).await.map_err(blame)?;
        Ok(self.connection.affected_rows())
    }
}

#[async_trait]
impl Database for Connection {
    fn dialect(&self) -> Dialect {
        Dialect::Mysql
    }

    fn address(&self) -> Arc<str> {
        self.address.clone()
    }

    /// It is closed again, since one from the cache would not know of a changed table.
    async fn columns(&mut self, query: &str) -> Result<Vec<Column>> {
        let statement = self.connection.prep(query).await.map_err(explain)?;
        let columns =
            statement.columns().iter().map(|it| Column { name: it.name_str().into(), kind: kind_of(it) }).collect();
        self.connection.close(statement).await.map_err(explain).map(|()| columns)
    }

    async fn query(
        &mut self,
        query: &str,
        columns: &[Column],
        values: Vec<Parameter>,
        mut out: RowSender,
    ) -> Result<()> {
        let statement = self.prepare(query, values.len()).await?;
        let mut rows = self.connection.exec_iter(statement, bind(&values)).await.map_err(blame)?;
        while let Some(row) = rows.next().await.map_err(blame)? {
            let kinds = row.columns();
            ensure!(kinds.len() == columns.len(), "the query's columns have changed");
            for (value, column) in row.unwrap_raw().into_iter().zip(kinds.iter()) {
                write(value.unwrap_or(Value::NULL), column, &mut out)?;
            }
            if out.is_full() {
                out.flush().await?;
            }
        }
        rows.drop_result().await.map_err(explain)?;
        out.flush().await
    }

    async fn transact(&mut self, steps: &[Step<'_>]) -> Result<Vec<u64>> {
        self.connection.query_drop("START TRANSACTION").await.map_err(explain)?;
        let mut found = Vec::with_capacity(steps.len());
        for step in steps {
            match self.execute(step).await {
                Err(error) if error.is::<Refused>() => {
                    self.connection.query_drop("ROLLBACK").await.map_err(explain)?;
                    self.can_undo &= self.connection.get_warnings() == 0;
                    return Err(error);
                }
                count => found.push(count?),
            }
        }
        self.connection.query_drop("COMMIT").await.map_err(explain).map(|()| found)
    }

    fn can_undo(&self) -> bool {
        self.can_undo
    }
}
