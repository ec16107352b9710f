//! The viewer: pages about one data root, for its owner, on loopback. It needs no core, and changes
//! nothing but by a confirmed import of memory.

mod access;
mod guard;
mod markdown;
mod pages;
pub mod process;
mod visit;

use std::{net::Ipv4Addr, sync::Arc};

use axum::{Router, http::header::CONTENT_TYPE, middleware::from_fn_with_state, routing::get};
use serde::Serialize;
use tokio::net::TcpListener;
use waystation_protocol::{ids::CollabId, to_json};

use crate::{
    ipc::launch::READY,
    process::stop_signal,
    root::{DataRoot, Lock},
};
use access::Access;
use pages::{collab, diagnostics, memory, overview, search};
use process::PortTaken;

const USUAL_PORTS: std::ops::RangeInclusive<u16> = 7330..=7339;
const HEALTH: &str = "/api/health";

struct Viewer {
    root: DataRoot,
    port: u16,
    access: Access,
    /// What is listed of each archive, which is too slow to read at each visit.
    archives: overview::Archives,
    markdown: markdown::Markdown,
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
        anyhow::Ok((listener, address, registration, stop_signal()?))
    };
    let started = start.await;
    match &started {
        Ok(_) => println!("{READY}"),
        Err(error) => println!("{error:#}"),
    }

    let (listener, address, registration, stopped) = started?;
    let viewer = Viewer {
        root: root.clone(),
        port: address.port,
        access: Access::new(address.token),
        archives: Default::default(),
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
    let pages = Router::new()
        .route("/viewer.css", asset("text/css; charset=utf-8", include_str!("assets/viewer.css")))
        .route(
            "/viewer.js",
            asset("text/javascript; charset=utf-8", include_str!("assets/viewer.js")),
        )
        .route("/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .route("/", get(overview::show))
        .route("/collab/{id}", get(collab::show))
        .route("/message/{id}", get(collab::find_message))
        .route("/search", get(search::show))
        .route("/memory", get(memory::overview))
        .route("/memory/diagnostics", get(diagnostics::show))
        .route("/memory/import", get(diagnostics::confirm_import).post(diagnostics::import))
        .route("/memory/{place}/{tab}", get(memory::tab))
        .route("/memory/{place}/threads/{thread}", get(memory::thread));
    Router::new()
        .route(HEALTH, get(async move || ([(CONTENT_TYPE, "application/json")], health)))
        .nest(&format!("{}/", viewer.access.base), pages)
        .fallback(pages::not_found)
        .layer(from_fn_with_state(viewer.clone(), guard::guard))
        .with_state(viewer)
}
