//! What no design can beat: one MCP call to a server that does nothing, and one synced commit.

use std::path::Path;

use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
        PaginatedRequestParams,
    },
    service::RequestContext,
};
use rusqlite::Connection;
use serde_json::json;

use crate::{
    Samples, TEXT,
    support::client::{McpClient, isolated},
};

/// Makes the benchmark's own binary the bare server.
pub const SERVE: &str = "--bare-server";

struct Bare;

impl ServerHandler for Bare {
    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(Vec::new()))
    }

    async fn call_tool(
        &self,
        _: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        Ok(CallToolResult::success(vec![ContentBlock::text(r#"{"ok":true}"#)]).into())
    }
}

#[tokio::main(flavor = "current_thread")]
pub async fn serve() {
    Bare.serve(rmcp::transport::stdio()).await.unwrap().waiting().await.unwrap();
}

pub struct Floor {
    server: McpClient,
    database: Connection,
    pub calls: Samples,
    pub commits: Samples,
    /// A call followed by a commit.
    pub both: Samples,
}

impl Floor {
    pub fn new(folder: &Path) -> Self {
        let mut server = isolated(&std::env::current_exe().unwrap(), folder);
        server.arg(SERVE);
        let database = Connection::open(folder.join("floor.db")).unwrap();
        let setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
                     CREATE TABLE message (text)";
        database.execute_batch(setup).unwrap();
        let (calls, commits, both) = Default::default();
        let mut floor = Self {
            server: McpClient::start(server, "bench", &json!({})).unwrap(),
            database,
            calls,
            commits,
            both,
        };
        // A log that still grows is slower to sync than one that is reused, as ours is by then.
        floor.measure(1_200);
        (floor.calls, floor.commits, floor.both) = Default::default();
        floor
    }

    pub fn measure(&mut self, count: usize) {
        let mut insert = self.database.prepare_cached("INSERT INTO message VALUES (?)").unwrap();
        for _ in 0..count {
            self.both.time(|| {
                self.calls.time(|| self.server.call("nothing", &json!({"text": TEXT})).unwrap());
                self.commits.time(|| insert.execute([TEXT]).unwrap());
            });
        }
    }
}
