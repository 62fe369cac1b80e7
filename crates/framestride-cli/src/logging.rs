//! The log on standard error, which `RUST_LOG` turns on.

use std::fmt::{self, Debug};
use std::{env, io};

use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{FmtSpan, Writer, debug_fn};
use tracing_subscriber::prelude::*;

pub(crate) fn start() {
    let filter = env::var("RUST_LOG").ok().and_then(|filter| filter.parse::<Targets>().ok());
    let Some(filter) = filter else { return };
    let fields = debug_fn(|writer, field, value| write_field(writer, field.name(), value));
    let printer = tracing_subscriber::fmt::layer()
        .fmt_fields(fields.delimited(" "))
        .with_writer(io::stderr)
        .with_span_events(FmtSpan::CLOSE);
    tracing_subscriber::registry().with(filter).with(printer).init();
}

/// Escapes control characters, since any value may hold a file's name or text, with line breaks and
/// terminal escape codes.
fn write_field(writer: &mut Writer<'_>, name: &str, value: &dyn Debug) -> fmt::Result {
    if name != "message" {
        write!(writer, "{name}=")?;
    }
    format!("{value:?}").chars().try_for_each(|letter| match letter.is_control() {
        true => write!(writer, "{}", letter.escape_debug()),
        false => writer.write_char(letter),
    })
}
