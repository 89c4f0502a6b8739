//! What commands print: `rabbitmqctl`'s banners, tables and JSON, and warnings and progress on standard error.

mod table;
mod text;

use std::cell::Cell;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};

use self::table::Table;
pub use self::table::align;
pub use self::text::{append_bytes, as_list, as_text, as_time, or_empty, printable, printable_json, shell_quoted};

const SPINNER_TICK: Duration = Duration::from_millis(100);

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Output {
    /// Leave out progress, and the lines that say what is being done
    #[arg(short, long, global = true)]
    quiet: bool,
    /// Leave out those and the table's headers
    #[arg(short, long, global = true)]
    silent: bool,
    /// Leave out the table's headers
    #[arg(long, global = true, overrides_with = "table_headers")]
    no_table_headers: bool,
    #[arg(long, global = true, hide = true)]
    table_headers: bool,
    /// The form of the result [default: pretty_table on a terminal, and else table, which has tabs]
    #[arg(long, global = true, value_enum)]
    formatter: Option<Formatter>,
    #[arg(skip)]
    has_printed: Cell<bool>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Formatter {
    Table,
    PrettyTable,
    Json,
    Csv,
}

impl Output {
    pub fn is_json(&self) -> bool {
        self.formatter == Some(Formatter::Json)
    }

    fn is_quiet(&self) -> bool {
        self.quiet || self.silent
    }

    /// Says what is about to be done.
    pub fn banner(&self, text: &str) -> io::Result<()> {
        let is_for_a_program = matches!(self.formatter, Some(Formatter::Json | Formatter::Csv));
        if self.is_quiet() || is_for_a_program { Ok(()) } else { self.lines([text]) }
    }

    pub fn lines(&self, lines: impl IntoIterator<Item = impl AsRef<str>>) -> io::Result<()> {
        self.print(lines.into_iter().map(|line| printable(line.as_ref())))
    }

    pub fn json(&self, value: &Value) -> io::Result<()> {
        self.print([printable_json(value)])
    }

    /// One result, in the form that was asked for.
    pub fn either(&self, json: &Value, lines: impl IntoIterator<Item = impl AsRef<str>>) -> io::Result<()> {
        if self.is_json() { self.json(json) } else { self.lines(lines) }
    }

    /// A table with the field of its name in each column.
    pub fn fields(&self, columns: &[&str], objects: &[Value]) -> io::Result<()> {
        self.table(columns, cells(columns, objects, Value::clone))
    }

    /// The same, in which what is unknown is empty.
    pub fn known_fields(&self, columns: &[&str], objects: &[Value]) -> io::Result<()> {
        self.table(columns, cells(columns, objects, or_empty))
    }

    /// One of a report's tables. It is left out if it has no rows.
    pub fn section(&self, title: &str, columns: &[&str], objects: &[Value]) -> io::Result<()> {
        if objects.is_empty() {
            return Ok(());
        }
        self.banner("")?;
        self.banner(title)?;
        self.known_fields(columns, objects)
    }

    /// Each row has a value per column. An empty table has no headers, and other CSV always has, as in `rabbitmqctl`.
    pub fn table(&self, columns: &[&str], rows: Vec<Vec<Value>>) -> io::Result<()> {
        let has_headers = !self.silent && !self.no_table_headers && !rows.is_empty();
        let (table, is_terminal) = (Table { columns, rows }, io::stdout().is_terminal());
        let lines = match self.formatter.unwrap_or(if is_terminal { Formatter::PrettyTable } else { Formatter::Table })
        {
            Formatter::Json => return self.print(table.json()),
            Formatter::Table => table.tab_separated(),
            Formatter::Csv => return self.print(if table.rows.is_empty() { Vec::new() } else { table.csv()? }),
            Formatter::PrettyTable => {
                let mut lines = table.aligned();
                lines[0] = console::style(&lines[0]).bold().to_string();
                lines
            }
        };
        self.print(lines.into_iter().skip(usize::from(!has_headers)))
    }

    /// Even `--silent` does not hide it.
    pub fn warn(&self, text: &str) {
        // With nowhere to print, the result is still worth having.
        let _ = writeln!(io::stderr(), "Warning: {}", printable(text));
    }

    /// Shown on a terminal only, and cleared when dropped. Without a total, it counts.
    pub fn progress(&self, label: &str, total: Option<u64>) -> ProgressBar {
        let template = match total {
            Some(_) => "{prefix} {wide_bar} {human_pos}/{human_len}, {eta} left {msg}",
            None => "{spinner} {prefix} {human_pos}, {elapsed} {msg}",
        };
        self.indicator(label, total, template)
    }

    /// For a wait in which there is nothing to count.
    pub fn spinner(&self, label: &str) -> ProgressBar {
        self.indicator(label, None, "{spinner} {prefix}, {elapsed} {wide_msg}")
    }

    fn indicator(&self, label: &str, total: Option<u64>, template: &str) -> ProgressBar {
        if self.is_quiet() || !io::stderr().is_terminal() {
            return ProgressBar::hidden();
        }
        let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = bar.with_style(style).with_prefix(printable(label)).with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(SPINNER_TICK);
        bar
    }

    /// Where JSON was asked for, even a command that has no result gives some.
    pub fn confirm(&self, node: &str) -> io::Result<()> {
        let is_owed = self.is_json() && !self.has_printed.get();
        if is_owed { self.json(&json!({ "node": node, "result": "ok" })) } else { Ok(()) }
    }

    /// The lines must be safe to show.
    fn print(&self, lines: impl IntoIterator<Item = String>) -> io::Result<()> {
        self.write(String::from_iter(lines.into_iter().map(|line| line + "\n")).as_bytes()).map(drop)
    }

    /// Byte for byte. Returns false if the reader has seen enough, as `head` does.
    pub fn write(&self, bytes: &[u8]) -> io::Result<bool> {
        self.has_printed.set(true);
        let mut out = io::stdout().lock();
        match out.write_all(bytes).and_then(|()| out.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
            written => written.map(|()| true),
        }
    }
}

fn cells(columns: &[&str], objects: &[Value], cell: fn(&Value) -> Value) -> Vec<Vec<Value>> {
    objects.iter().map(|object| columns.iter().map(|column| cell(&object[column])).collect()).collect()
}
