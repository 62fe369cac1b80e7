//! Resolving URLs, and naming them without their secrets.

use std::io;

use oxiri::IriRef;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use ureq::http::Uri;

/// Characters that appear unescaped in real URLs and playlists, but are not allowed in a request.
const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

pub(super) fn is_http(url: &str) -> bool {
    url.split_once("://").is_some_and(|(scheme, _)| {
        scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
    })
}

/// Leaves out the user, the password, the query and the fragment.
pub(super) fn without_secrets(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    // A password with an unescaped slash or question mark makes the URL seem to have a non-numeric
    // port.
    let port = authority.rsplit([']', '@']).next().and_then(|host| host.split_once(':'));
    let is_malformed = port.is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let user = if is_malformed { rest } else { authority }.rfind('@');
    let rest = &rest[user.map_or(0, |at| at + 1)..];
    format!("{scheme}{}", rest.split(['?', '#']).next().unwrap_or_default())
}

/// The absolute URL that `reference` means in a document at `base`.
pub(super) fn resolve(base: &str, reference: &str) -> String {
    IriRef::parse_unchecked(escape(base)).resolve_unchecked(&escape(reference)).into_inner()
}

/// Converts a URL to the form in which it is requested. The errors do not quote it, because it may
/// hold secrets.
pub(super) fn to_uri(url: &str) -> io::Result<Uri> {
    let invalid = |reason| io::Error::new(io::ErrorKind::InvalidInput, reason);
    if !is_http(url) {
        return Err(invalid("a playlist or a redirect may lead only to HTTP and HTTPS"));
    }
    // A non-numeric port would silently be treated as the default port.
    let has_valid_port = |uri: &Uri| {
        uri.port().is_some()
            || uri
                .authority()
                .is_some_and(|authority| authority.as_str().ends_with(authority.host()))
    };
    let uri = escape(url).parse().ok().filter(has_valid_port);
    uri.ok_or_else(|| invalid("the URL is malformed"))
}

fn escape(url: &str) -> String {
    utf8_percent_encode(url, UNSAFE).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_named_without_its_secrets() {
        for (url, name) in [
            ("https://me:secret@example.org/a@b.mp4?token=1", "https://example.org/a@b.mp4"),
            ("http://me:se/cr?et@example.org/a.mp4", "http://example.org/a.mp4"),
            ("http://[::1]:80/a@b.mp4#token", "http://[::1]:80/a@b.mp4"),
        ] {
            assert_eq!(without_secrets(url), name);
        }
    }
}
