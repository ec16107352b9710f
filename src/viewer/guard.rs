//! Lets in only the owner's browser, and only for pages that it asks for itself.

use axum::{
    extract::{Query, Request, State},
    http::{
        HeaderMap, HeaderName, HeaderValue, Method, StatusCode,
        header::{self, COOKIE, HOST, ORIGIN, SET_COOKIE},
    },
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{HEALTH, Shared, Viewer};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];
const NO_TOKEN: &str = "Run `waystation view`, and open the address that it prints.\n请运行 waystation view，打开它给出的地址。\n";

#[derive(Default, Deserialize)]
struct Key {
    token: Option<String>,
}

pub fn header(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

pub fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    header(headers, COOKIE)?.split("; ").find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

pub async fn guard(State(viewer): State<Shared>, request: Request, next: Next) -> Response {
    let mut response = match refusal(&viewer, &request) {
        Some(refusal) => refusal,
        None => next.run(request).await,
    };
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// The answer to anything but a request that carries the cookie.
fn refusal(viewer: &Viewer, request: &Request) -> Option<Response> {
    let (headers, port, uri) = (request.headers(), viewer.address.port, request.uri());
    let is_here = |host: &str| {
        ["127.0.0.1", "localhost"]
            .iter()
            .any(|name| host == format!("{name}:{port}") || (port == 80 && host == *name))
    };
    let origin = header(headers, ORIGIN);
    // A page on another port of this machine is the same site, so its requests carry the cookie.
    let is_embedded = header(headers, "sec-fetch-site")
        .is_some_and(|site| !matches!(site, "same-origin" | "none"))
        && header(headers, "sec-fetch-dest") != Some("document");
    let is_foreign = match origin {
        Some(origin) => !origin.strip_prefix("http://").is_some_and(is_here),
        None => !matches!(*request.method(), Method::GET | Method::HEAD),
    };
    if !header(headers, HOST).is_some_and(is_here) || is_foreign || is_embedded {
        return Some(
            (StatusCode::FORBIDDEN, "This viewer answers only its own pages.\n").into_response(),
        );
    }
    // Browsers do not tell cookies apart by port.
    let (name, token) = (format!("waystation-{port}"), viewer.address.token.to_string());
    // Digests, so that the time taken says nothing of the token.
    let is_token = |given: &str| Sha256::digest(given) == Sha256::digest(&token);
    if Query::<Key>::try_from_uri(uri).is_ok_and(|key| key.token.as_deref().is_some_and(is_token)) {
        // A strict one would be withheld after a click in a web terminal.
        let cookie = format!("{name}={token}; Path=/; HttpOnly; SameSite=Lax");
        return Some(
            (
                [(SET_COOKIE, cookie)],
                Redirect::to(&format!("/{}", uri.path().trim_start_matches(['/', '\\']))),
            )
                .into_response(),
        );
    }
    let is_allowed = uri.path() == HEALTH || cookie(headers, &name).is_some_and(is_token);
    (!is_allowed).then(|| (StatusCode::UNAUTHORIZED, NO_TOKEN).into_response())
}
