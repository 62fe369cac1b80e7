//! One GET request, with its redirects and its retry policy.

use std::io;
use std::ops::Range;
use std::time::Duration;

use ureq::Body;
use ureq::http::{HeaderName, Response, StatusCode, header};

use super::agents::agent_for;
use super::transport::{MAX_SILENCE, pause};
use crate::error::Fault;
use crate::progress::{Stage, report};
use crate::source::url;

const MAX_REDIRECTS: usize = 10;
/// The waits before the second, third and fourth attempts.
const BACKOFF: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(400), Duration::from_millis(1600)];
/// The longest wait that a server can ask for with `Retry-After`.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(10);

pub(super) enum Failure {
    /// Another attempt may succeed, after at least this long.
    Transient(io::Error, Duration),
    Final(Fault),
}

impl Failure {
    pub(super) fn broken(reason: impl std::fmt::Display) -> Self {
        Self::Transient(io::Error::other(format!("the transfer failed: {reason}")), Duration::ZERO)
    }

    pub(super) fn lasting(reason: impl Into<String>) -> Self {
        Self::Final(io::Error::other(reason.into()).into())
    }

    /// Classifies an error from reading a response's body.
    pub(super) fn of_body(error: io::Error) -> Self {
        ureq::Error::from(error).into()
    }
}

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Self {
        use ureq::Error::{BadUri, Http, Io, Rustls, Timeout};
        // A cancellation arrives wrapped in the errors of each layer, so the observer, which
        // remembers it, is asked instead.
        if let Err(cancelled) = report(Stage::Waiting, 0, None) {
            return Self::Final(cancelled);
        }
        match error {
            Timeout(_) => {
                let reason = format!("the server was silent for {} s", MAX_SILENCE.as_secs());
                Self::Final(io::Error::new(io::ErrorKind::TimedOut, reason).into())
            }
            // Their messages would quote the URL with its secrets.
            BadUri(_) | Http(_) => Self::lasting("the URL is malformed"),
            Rustls(error) => Self::lasting(format!("TLS failed: {error}")),
            Io(error) => match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(tls @ rustls::Error::InvalidCertificate(_)) => Self::lasting(format!(
                    "{tls}; to trust another authority, name its certificate in SSL_CERT_FILE"
                )),
                Some(tls) => Self::lasting(format!("TLS failed: {tls}")),
                None if error.raw_os_error().is_some() => Self::Transient(error, Duration::ZERO),
                None => Self::broken(error),
            },
            other => Self::broken(other),
        }
    }
}

/// Makes up to four attempts. An attempt covers the request and the reading of its body.
pub(super) fn with_retries<T>(mut attempt: impl FnMut() -> Result<T, Failure>) -> Result<T, Fault> {
    let mut waits = BACKOFF.into_iter();
    loop {
        match (attempt(), waits.next()) {
            (Ok(value), _) => return Ok(value),
            (Err(Failure::Final(fault)), _) => return Err(fault),
            (Err(Failure::Transient(error, _)), None) => return Err(error.into()),
            (Err(Failure::Transient(error, asked)), Some(wait)) => {
                tracing::debug!(%error, "trying a request again");
                pause(wait.max(asked))?;
            }
        }
    }
}

/// A response with status 200, 206 or 416.
pub(super) struct Reply {
    /// The URL that answered, after any redirects.
    pub(super) location: String,
    pub(super) response: Response<Body>,
}

impl Reply {
    pub(super) fn header(&self, name: HeaderName) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }
}

/// Sends a GET request, and follows redirects. `range` must not be empty.
pub(super) fn get(url: &str, range: Option<&Range<u64>>) -> Result<Reply, Failure> {
    let mut location = url.to_owned();
    for _ in 0..=MAX_REDIRECTS {
        let refused = |error: io::Error| Failure::Final(error.into());
        let uri = url::to_uri(&location).map_err(refused)?;
        let mut request =
            agent_for(&uri).map_err(refused)?.get(uri).header(header::ACCEPT_ENCODING, "identity");
        if let Some(Range { start, end }) = range {
            request = request.header(header::RANGE, format!("bytes={start}-{}", end - 1));
        }
        let reply = Reply { response: request.call()?, location };
        match reply.response.headers().get(header::LOCATION) {
            Some(target) if reply.response.status().is_redirection() => {
                location =
                    url::resolve(&reply.location, &String::from_utf8_lossy(target.as_bytes()));
            }
            _ => return accept(reply),
        }
    }
    Err(Failure::lasting(format!("the server redirected more than {MAX_REDIRECTS} times")))
}

fn accept(reply: Reply) -> Result<Reply, Failure> {
    let status = reply.response.status();
    let error = |kind| io::Error::new(kind, format!("the server answered {status}"));
    let kind = match status {
        StatusCode::OK | StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE => {
            return match reply.header(header::CONTENT_ENCODING) {
                Some("gzip" | "deflate" | "br" | "zstd") => Err(Failure::lasting(
                    "the server compressed its response, though it was asked not to",
                )),
                _ => Ok(reply),
            };
        }
        StatusCode::NOT_FOUND | StatusCode::GONE => io::ErrorKind::NotFound,
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => io::ErrorKind::PermissionDenied,
        _ if status.is_server_error()
            || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status) =>
        {
            let seconds = reply.header(header::RETRY_AFTER).and_then(|text| text.parse().ok());
            let asked = Duration::from_secs(seconds.unwrap_or(0)).min(MAX_RETRY_AFTER);
            return Err(Failure::Transient(error(io::ErrorKind::Other), asked));
        }
        _ => io::ErrorKind::Other,
    };
    Err(Failure::Final(error(kind).into()))
}
