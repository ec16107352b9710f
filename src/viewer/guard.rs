//! Lets in only the owner's browser, and only for pages that it asks for itself.

use std::time::SystemTime;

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

use super::{HEALTH, RESUME, Shared, Viewer, access::Rights};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];
const NO_ACCESS: &str = "Run `waystation view` for a new address. Each works once, within 10 minutes.\n\
    请运行 waystation view 获取新地址。每个地址只能在 10 分钟内使用一次。\n";
const ONLY_SHOWS: &str = "This browser may only look. Run `waystation view` in your own terminal to act.\n\
    这个浏览器只能查看。要操作，请在你自己的终端里运行 waystation view。\n";

#[derive(Deserialize)]
struct Entrance {
    ticket: String,
}

pub fn header(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

pub fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    header(headers, COOKIE)?.split("; ").find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}

pub async fn guard(State(viewer): State<Shared>, mut request: Request, next: Next) -> Response {
    let rights = viewer.access.rights(request.uri().path(), |name| cookie(request.headers(), name));
    let mut response = match refusal(&viewer, &request, rights) {
        Some(refusal) => refusal,
        None => {
            request.extensions_mut().insert(rights.unwrap_or(Rights::Read));
            next.run(request).await
        }
    };
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// Answers a request that may not reach the pages. Returns None for one that may.
fn refusal(viewer: &Viewer, request: &Request, rights: Option<Rights>) -> Option<Response> {
    let headers = request.headers();
    let port = viewer.port;
    let uri = request.uri();
    let is_here = |host: &str| {
        ["127.0.0.1", "localhost"]
            .iter()
            .any(|name| host == format!("{name}:{port}") || (port == 80 && host == *name))
    };
    let origin = header(headers, ORIGIN);
    // A page on another port of this machine is the same site, so its requests could carry the cookie.
    let is_embedded = header(headers, "sec-fetch-site")
        .is_some_and(|site| !matches!(site, "same-origin" | "none"))
        && header(headers, "sec-fetch-dest") != Some("document");
    let is_reading = matches!(*request.method(), Method::GET | Method::HEAD);
    let is_foreign = match origin {
        Some(origin) => !origin.strip_prefix("http://").is_some_and(is_here),
        None => !is_reading,
    };
    if !header(headers, HOST).is_some_and(is_here) || is_foreign || is_embedded {
        return Some(
            (StatusCode::FORBIDDEN, "This viewer answers only its own pages.\n").into_response(),
        );
    }

    if [HEALTH, RESUME].contains(&uri.path()) {
        return None;
    }
    if rights == Some(Rights::Read) && !is_reading {
        return Some((StatusCode::FORBIDDEN, ONLY_SHOWS).into_response());
    }
    if rights.is_some() {
        return None;
    }
    match enter(viewer, request) {
        Some(redirect) => Some(redirect),
        None => Some((StatusCode::UNAUTHORIZED, NO_ACCESS).into_response()),
    }
}

/// Trades a ticket for the cookie. Only this and `resume` tell anyone the pages' path.
fn enter(viewer: &Viewer, request: &Request) -> Option<Response> {
    // A browser may fetch an address while it is being pasted, and then drop the answer.
    let is_prefetch = header(request.headers(), "sec-purpose").is_some();
    if request.method() != Method::GET || is_prefetch {
        return None;
    }
    let Query(Entrance { ticket }) = Query::try_from_uri(request.uri()).ok()?;
    let cookie = viewer.access.redeem(&ticket, SystemTime::now().into())?;
    let page = format!("{}{}", viewer.access.base, request.uri().path());
    Some(([(SET_COOKIE, cookie)], Redirect::to(&page)).into_response())
}

pub async fn challenge(State(viewer): State<Shared>) -> String {
    viewer.access.challenge()
}

/// Lets in a page that an earlier run has served.
pub async fn resume(State(viewer): State<Shared>, proof: String) -> Response {
    match viewer.access.resume(&proof, viewer.port) {
        Some(cookie) => ([(SET_COOKIE, cookie)], viewer.access.base.clone()).into_response(),
        None => (StatusCode::UNAUTHORIZED, NO_ACCESS).into_response(),
    }
}
