//! Connections whose waits can be cancelled.
//!
//! The client blocks while it resolves a name, connects or reads. Reads are split into short waits,
//! with a check for cancellation before each. Resolving and connecting run on a thread that can be
//! abandoned.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{io, thread};

use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectProxyConnector, ConnectionDetails, Connector, NextTimeout, RustlsConnector,
    TcpConnector, Transport,
};
use ureq::{Agent, Error, Timeout};

use crate::error::Fault;
use crate::progress::{Stage, report};

/// A server that is silent for this long has failed.
pub(super) const MAX_SILENCE: Duration = Duration::from_secs(30);
/// The longest wait between two checks for cancellation.
const SLICE: Duration = Duration::from_millis(50);

pub(super) fn agent(config: Config) -> Agent {
    let connector =
        ().chain(ConnectProxyConnector::default())
            .chain(CancellableConnector)
            .chain(RustlsConnector::default());
    Agent::with_parts(config, connector, CancellableResolver)
}

/// Sleeps, unless the observer cancels.
pub(super) fn pause(time: Duration) -> Result<(), Fault> {
    let end = Instant::now() + time;
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        report(Stage::Waiting, 0, None)?;
        thread::sleep(left.min(SLICE));
    }
    Ok(())
}

/// Calls `poll` until it returns an outcome. Each call must wait for at most one [`SLICE`].
fn wait<T>(mut poll: impl FnMut() -> Option<Result<T, Error>>) -> Result<T, Error> {
    let start = Instant::now();
    while start.elapsed() < MAX_SILENCE {
        report(Stage::Waiting, 0, None).map_err(io::Error::other)?;
        if let Some(outcome) = poll() {
            return outcome;
        }
    }
    Err(Error::Timeout(Timeout::Global))
}

fn on_another_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || drop(sender.send(work())))?;
    wait(|| match receiver.recv_timeout(SLICE) {
        Ok(outcome) => Some(outcome),
        Err(RecvTimeoutError::Timeout) => None,
        Err(RecvTimeoutError::Disconnected) => Some(Err(Error::ConnectionFailed)),
    })
}

#[derive(Debug)]
struct CancellableResolver;

impl Resolver for CancellableResolver {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        _: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, Error> {
        let (uri, config) = (uri.clone(), config.clone());
        on_another_thread(move || {
            DefaultResolver::default().resolve(&uri, &config, NextTimeout::default())
        })
    }
}

#[derive(Debug)]
struct CancellableConnector;

impl<In: Transport> Connector<In> for CancellableConnector {
    type Out = Box<dyn Transport>;

    fn connect(
        &self,
        details: &ConnectionDetails<'_>,
        through_proxy: Option<In>,
    ) -> Result<Option<Self::Out>, Error> {
        if let Some(transport) = through_proxy {
            return Ok(Some(Box::new(transport)));
        }
        let ConnectionDetails { request_level, now, timeout, .. } = *details;
        let (uri, addrs, config) =
            (details.uri.clone(), details.addrs.clone(), details.config.clone());
        let current_time = details.current_time.clone();
        let run_connector = details.run_connector.clone();
        let register_shutdown = details.register_shutdown.clone();
        let transport = on_another_thread(move || {
            let details = ConnectionDetails {
                uri: &uri,
                addrs,
                config: &config,
                request_level,
                resolver: &CancellableResolver,
                now,
                timeout,
                current_time,
                run_connector,
                register_shutdown,
            };
            TcpConnector::default().connect(&details, None::<()>)
        })?;
        Ok(transport.map(|transport| Box::new(Cancellable(transport)) as Self::Out))
    }
}

#[derive(Debug)]
struct Cancellable<T>(T);

fn after(time: Duration) -> NextTimeout {
    NextTimeout { after: time.into(), ..NextTimeout::default() }
}

impl<T: Transport> Transport for Cancellable<T> {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.0.buffers()
    }

    /// A request fits in the socket's buffer, so this does not wait in practice.
    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), Error> {
        self.0.transmit_output(amount, after(MAX_SILENCE))
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, Error> {
        wait(|| match self.0.await_input(after(SLICE)) {
            Err(Error::Timeout(_)) => None,
            outcome => Some(outcome),
        })
    }

    fn is_open(&mut self) -> bool {
        self.0.is_open()
    }
}
