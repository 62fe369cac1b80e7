//! The process's HTTP clients, with their connection pools, trusted roots and proxies.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::{env, io};

use core_types::internal::ProcessLocal;
use ureq::http::Uri;
use ureq::http::uri::Scheme;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Proxy, ProxyProtocol};

use super::transport::{self, MAX_SILENCE};

/// Enough for one connection per decoding thread on a large machine.
const MAX_IDLE_CONNECTIONS: usize = 64;

/// The agents, indexed by whether they are for HTTPS and whether they use a proxy. A forked child
/// creates its own, so that two processes never share a connection.
static AGENTS: ProcessLocal<[[OnceLock<Agent>; 2]; 2]> = ProcessLocal::new();

pub(super) fn agent_for(uri: &Uri) -> io::Result<&'static Agent> {
    let (is_https, proxy) = (uri.scheme() == Some(&Scheme::HTTPS), proxy_for(uri)?);
    let agent = &AGENTS.get()[usize::from(is_https)][usize::from(proxy.is_some())];
    Ok(agent.get_or_init(|| {
        // Loading the root certificates is slow, and plain HTTP does not need them.
        let roots = if is_https || proxy.is_some() { system_roots() } else { Vec::new() };
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is small")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider)
            .root_certs(RootCerts::new_with_certs(&roots));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(proxy)
            .http_status_as_error(false)
            // Redirects are followed by our own code, because each step may need a different agent.
            .max_redirects(0)
            .max_idle_connections(MAX_IDLE_CONNECTIONS)
            .max_idle_connections_per_host(MAX_IDLE_CONNECTIONS)
            .timeout_connect(Some(MAX_SILENCE))
            .user_agent(concat!("framestride/", env!("CARGO_PKG_VERSION")));
        transport::agent(config.build())
    }))
}

/// `SSL_CERT_FILE` and `SSL_CERT_DIR` take the place of the system's store.
fn system_roots() -> Vec<Certificate<'static>> {
    let found = rustls_native_certs::load_native_certs();
    for error in &found.errors {
        tracing::warn!(%error, "some root certificates could not be read");
    }
    found.certs.iter().map(|root| Certificate::from_der(root).to_owned()).collect()
}

fn proxy_for(uri: &Uri) -> io::Result<Option<Proxy>> {
    let is_set = |name: &&str| env::var_os(name).is_some_and(|value| !value.is_empty());
    let Some(name) = proxy_variables(uri).iter().copied().find(is_set) else { return Ok(None) };
    // `ureq` ignores the scheme when it chooses a proxy variable, so it is used here only for the
    // rules of `no_proxy`.
    if Proxy::try_from_env().is_some_and(|proxy| proxy.is_no_proxy(uri)) {
        return Ok(None);
    }
    let is_http =
        |proxy: &Proxy| matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
    match env::var(name).ok().and_then(|address| Proxy::new(&address).ok()).filter(is_http) {
        Some(proxy) => Ok(Some(proxy)),
        None => Err(io::Error::other(format!("{name} does not name an HTTP or HTTPS proxy"))),
    }
}

/// The variables that may name a proxy for `uri`, in curl's order.
fn proxy_variables(uri: &Uri) -> &'static [&'static str] {
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host.eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback());
    if is_loopback {
        &[]
    } else if uri.scheme() == Some(&Scheme::HTTPS) {
        &["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]
    } else {
        &["http_proxy", "all_proxy", "ALL_PROXY"]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_depends_on_the_scheme_and_loopback_has_none() {
        for (url, variable) in [
            ("http://example.org/", Some("http_proxy")),
            ("https://example.org/", Some("https_proxy")),
            ("http://127.0.0.2:80/", None),
            ("https://[::1]/", None),
            ("http://LOCALHOST/", None),
        ] {
            assert_eq!(proxy_variables(&url.parse().unwrap()).first().copied(), variable, "{url}");
        }
    }
}
