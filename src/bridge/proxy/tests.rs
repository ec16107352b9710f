//! The proxy against a stand-in for the core.

use std::time::SystemTime;

use actors::net::Token;
use tokio::net::TcpListener;
use waystation_protocol::ids::Nonce;

use super::*;
use crate::{
    bridge::identity::Given,
    core_file::{CoreFile, CoreStatus, Ipc},
    root::DataRoot,
};

#[tokio::test]
async fn a_proxy_that_panics_comes_back_as_the_same_session() {
    let dir = tempfile::tempdir().unwrap();
    let token = Token(Nonce([1; 16]));
    let root = DataRoot { dir: dir.path().into(), is_default: false };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let now = SystemTime::now().into();
    root.create().unwrap();
    let _alive = root.try_core_lock().unwrap();
    let core = CoreFile {
        pid: std::process::id(),
        app_version: waystation_protocol::release(),
        service: false,
        status: CoreStatus::Ready,
        port: None,
        endpoint: None,
        ipc: Ipc { tcp: listener.local_addr().ok() },
        token,
        started_at: now,
        heartbeat_at: now,
        startup_error: None,
    };
    root.write_core_file(&core).unwrap();
    let next_attach = async || {
        let (stream, _) = listener.accept().await.unwrap();
        let mut channel = Channel::to_client(Box::new(stream), token).await.unwrap();
        let ToCore::Attach(attach) = channel.expect().await.unwrap() else { panic!("no attach") };
        (channel, (attach.session, attach.bridge.unwrap().id))
    };

    let session = Session::open(root, Identity::of_client("any", Given::default())).await.unwrap();
    let (_connection, before) = next_attach().await;
    session.proxy.tell(Msg::Panic);
    assert_eq!(next_attach().await.1, before);
}
