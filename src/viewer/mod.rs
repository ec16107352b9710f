//! The viewer: pages about one data root, for its owner, on loopback. It reads the stores itself, so it
//! shows them with no core. Asks come from the core, and every action goes through it.

mod access;
mod actions;
mod control;
mod guard;
mod markdown;
mod pages;
pub mod process;
mod visit;

use std::{
    net::Ipv4Addr,
    sync::{Arc, Mutex},
};

use access::Access;
pub use access::Rights;
use axum::{
    Router,
    http::header::CONTENT_TYPE,
    middleware::from_fn_with_state,
    routing::{get, post},
};
use pages::{collab, diagnostics, history, memory, overview, past, search, steering};
use process::PortTaken;
use serde::Serialize;
use tokio::net::TcpListener;
use waystation_protocol::{ask::Ask, ids::CollabId, to_json};

use crate::{
    ipc::launch::READY,
    process::stop_signal,
    root::{DataRoot, Lock},
};

const USUAL_PORTS: std::ops::RangeInclusive<u16> = 7330..=7339;
const HEALTH: &str = "/api/health";
const RESUME: &str = "/api/resume";

macro_rules! scripts {
    ($($name:literal),+) => { [$((concat!("/", $name), include_str!(concat!("assets/", $name)))),+] };
}

const SCRIPTS: [(&str, &str); 6] =
    scripts!["viewer.js", "actions.js", "dom.js", "live.js", "morph.js", "place.js"];

struct Viewer {
    root: DataRoot,
    port: u16,
    access: Access,
    markdown: markdown::Markdown,
    /// The asks as the core last listed them.
    asks: Mutex<Vec<Arc<Ask>>>,
}

type Shared = Arc<Viewer>;

fn collab_path(id: CollabId) -> String {
    format!("/collab/{id}")
}

/// Runs the viewer. It first tells whoever started it, in one line, that it is up or why it is not.
pub async fn serve(root: DataRoot, port: Option<u16>) -> anyhow::Result<()> {
    crate::process::detach();
    let start = async {
        let listener = listen(port).await?;
        let (address, registration) = process::register(&root, listener.local_addr()?.port())?;
        let access = Access::new(address.token, process::lasting_key(&root)?);
        anyhow::Ok((listener, address, access, registration, stop_signal()?))
    };
    let started = start.await;
    match &started {
        Ok(_) => println!("{READY}"),
        Err(error) => println!("{error:#}"),
    }

    let (listener, address, access, registration, stopped) = started?;
    let viewer = Viewer {
        root: root.clone(),
        port: address.port,
        access,
        asks: Mutex::default(),
        markdown: Default::default(),
    };
    tokio::select! {
        served = axum::serve(listener, routes(viewer.into())) => Ok(served?),
        () = stopped => Ok(()),
        // `view --stop` could no longer find it.
        () = root.lock_lost(Lock::Viewer, &registration) => Ok(()),
    }
}

async fn listen(port: Option<u16>) -> anyhow::Result<TcpListener> {
    for port in port.map_or(USUAL_PORTS, |port| port..=port) {
        if let Ok(listener) = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
            return Ok(listener);
        }
    }
    Err(PortTaken(port).into())
}

fn routes(viewer: Shared) -> Router {
    #[derive(Serialize)]
    struct Health {
        app: &'static str,
        v: u32,
        pid: u32,
    }

    let asset =
        |kind: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
    let health = to_json(&Health { app: "waystation-viewer", v: 1, pid: std::process::id() });
    let mut pages = Router::new()
        .route("/viewer.css", asset("text/css; charset=utf-8", include_str!("assets/viewer.css")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .route("/", get(overview::show))
        .route("/collab/{id}", get(collab::show))
        .route("/collab/{id}/task", get(steering::task))
        .route("/station/{id}", get(steering::station))
        .route("/station/{id}/log/{worker}", get(steering::log))
        .route("/history", get(history::show))
        .route("/past", get(past::show))
        .route("/state", get(pages::state))
        .route("/act", post(actions::act))
        .route("/message/{id}", get(collab::find_message))
        .route("/search", get(search::show))
        .route("/memory", get(memory::overview))
        .route("/memory/diagnostics", get(diagnostics::show))
        .route("/memory/import", get(diagnostics::confirm_import).post(diagnostics::import))
        .route("/memory/{place}/{tab}", get(memory::tab))
        .route("/memory/{place}/threads/{thread}", get(memory::thread))
        .layer(from_fn_with_state(viewer.clone(), pages::frame_rejections));
    for (path, script) in SCRIPTS {
        pages = pages.route(path, asset("text/javascript; charset=utf-8", script));
    }
    Router::new()
        .route(HEALTH, get(async move || ([(CONTENT_TYPE, "application/json")], health)))
        .route(RESUME, get(guard::challenge).post(guard::resume))
        .nest(&format!("{}/", viewer.access.base), pages)
        .fallback(pages::not_found)
        .layer(from_fn_with_state(viewer.clone(), guard::guard))
        .with_state(viewer)
}
