//! How each client is installed, started and scripted. Its settings name only the mock API.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::{
    real::{
        install::{KEY, as_user, fresh, sh},
        mock_api::MockApi,
        terminal::Terminal,
        tool,
    },
    support::{Station, until},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Client {
    Codex,
    Gemini,
    Opencode,
    Dsh,
}

impl Client {
    pub fn program(self) -> &'static str {
        match self {
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Opencode => "opencode",
            Self::Dsh => "dsh",
        }
    }

    /// What its sessions are called.
    pub fn name(self) -> &'static str {
        match self {
            Self::Codex => "codex-mcp-client",
            Self::Gemini => "gemini-cli-mcp-client",
            Self::Opencode | Self::Dsh => self.program(),
        }
    }

    /// The line that makes its model call one of our tools.
    pub fn calls(self, tool: &str, arguments: &Value) -> String {
        let prefix = match self {
            Self::Codex | Self::Dsh => "",
            Self::Gemini => "mcp_waystation_",
            Self::Opencode => "waystation_",
        };
        format!("CALL {prefix}{tool} {arguments}")
    }

    pub fn runs(self, command: &str) -> String {
        match self {
            Self::Codex => format!(
                "CALL exec text((await tools.exec_command({})).output)",
                json!({"cmd": command})
            ),
            Self::Gemini => format!("CALL run_shell_command {}", json!({"command": command})),
            Self::Opencode | Self::Dsh => {
                format!("CALL bash {}", json!({"command": command, "description": "Work"}))
            }
        }
    }

    pub fn delegates(self, prompt: &str) -> String {
        let (tool, arguments) = match self {
            Self::Codex => (
                "collaboration.spawn_agent",
                json!({"task_name": "helper", "fork_turns": "none", "message": prompt}),
            ),
            Self::Gemini => ("invoke_agent", json!({"agent_name": "generalist", "prompt": prompt})),
            Self::Opencode => (
                "task",
                json!({"description": "Help", "subagent_type": "general", "prompt": prompt}),
            ),
            Self::Dsh => (
                "subagent",
                json!({"description": "Help", "prompt": prompt, "run_in_background": false}),
            ),
        };
        format!("CALL {tool} {arguments}")
    }
}

/// A client that has been set up on a station.
pub struct Installed {
    pub client: Client,
    pub station: Station,
    pub api: MockApi,
}

impl Installed {
    pub fn new(client: Client, station: &Station) -> Self {
        let installed = Self { client, station: station.clone(), api: fresh(station) };
        installed.install();
        installed.sh(&format!("waystation setup --client {}", client.program()));
        if client == Client::Codex {
            assert!(installed.sh("waystation doctor").contains("trust the hooks"));
            let codex = installed.terminal("trusting", "codex --no-daemon");
            codex.shows("Trust all and continue");
            codex
                .press_until("2", |screen| screen.contains("› 2") || !screen.contains("Trust all"));
            codex.press_until("Enter", |screen| !screen.contains("Trust all"));
            until("the hooks are trusted", || {
                !installed.sh("waystation doctor").contains("trust the hooks")
            });
            drop(codex);
            until("it has gone", || !installed.sh("waystation doctor").contains(client.name()));
        }
        installed
    }

    fn install(&self) {
        let Self { client, station, api } = self;
        let program = tool(&format!("{}_BIN", client.program().to_uppercase()));
        symlink(program, station.bin().join(client.program())).unwrap();
        let node = tool(if *client == Client::Dsh { "DSH_NODE_BIN" } else { "NODE_BIN" });
        symlink(node, station.bin().join("node")).unwrap();

        let url = &api.url;
        match client {
            Client::Codex => station.write(".codex/config.toml", format!(
                "model_provider = \"mock\"\ncheck_for_update_on_startup = false\n\
                 [model_providers.mock]\nname = \"mock\"\nbase_url = \"{url}/v1\"\nenv_key = \"ANTHROPIC_API_KEY\"\n\
                 [projects.{}]\ntrust_level = \"trusted\"\n",
                json!(station.home())
            )),
            Client::Gemini => {
                let config = json!({
                    "security": {"auth": {"selectedType": "gemini-api-key"}}, "model": {"name": "gemini-2.5-flash"},
                    "privacy": {"usageStatisticsEnabled": false}, "general": {"enableAutoUpdate": false},
                });
                station.write(".gemini/settings.json", config.to_string());
                station.write(".gemini/trustedFolders.json", json!({station.home().to_str().unwrap(): "TRUST_FOLDER"}).to_string());
            }
            Client::Opencode => {
                let options = json!({"baseURL": format!("{url}/v1"), "apiKey": KEY});
                let config = json!({"model": "anthropic/claude-sonnet-4-5", "provider": {"anthropic": {"options": options}}});
                station.write(".config/opencode/opencode.json", config.to_string());
            }
            Client::Dsh => {
                station.write("terminal.mjs", include_str!("dsh-terminal.mjs"));
                let row = json!({"id": "terminal", "name": station.home().join("terminal.mjs")});
                station.write("terminal.yml", json!([{"insert": [row]}]).to_string());
            }
        }
    }

    /// What keeps the client offline, and leads it to the mock API.
    pub fn variables(&self) -> Vec<(&'static str, &str)> {
        let url = self.api.url.as_str();
        match self.client {
            Client::Codex => vec![("ANTHROPIC_API_KEY", KEY)],
            Client::Gemini => vec![("GEMINI_API_KEY", KEY), ("GOOGLE_GEMINI_BASE_URL", url)],
            Client::Opencode => vec![
                ("npm_config_offline", "true"),
                ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
                ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
            ],
            Client::Dsh => vec![
                ("DEEPSEEK_API_KEY", KEY),
                ("DEEPSEEK_BASE_URL", url),
                ("DSH_TELEMETRY_DISABLED", "1"),
            ],
        }
    }

    fn with_variables(&self, line: &str) -> String {
        let exports =
            self.variables().into_iter().map(|(name, value)| format!("export {name}={value}; "));
        exports.collect::<String>() + line
    }

    #[track_caller]
    pub fn sh(&self, line: &str) -> String {
        sh(&self.station, &self.api, &self.with_variables(line))
    }

    pub fn terminal(&self, name: &'static str, line: &str) -> Terminal {
        Terminal::open(name, &self.station, &self.api, &self.with_variables(line))
    }

    /// Runs one prompt with no terminal.
    #[track_caller]
    pub fn run_headless(&self, prompt: &str) -> String {
        self.station.write("prompt", prompt);
        self.sh(match self.client {
            Client::Codex => r#"codex exec --skip-git-repo-check "$(cat prompt)" </dev/null"#,
            Client::Gemini => r#"gemini -p "$(cat prompt)" </dev/null"#,
            Client::Opencode => "opencode run <prompt",
            Client::Dsh => r#"dsh --profile headless "$(cat prompt)""#,
        })
    }

    /// A session that waits for a prompt.
    pub fn open(&self) -> Terminal {
        let (line, prompt) = match self.client {
            Client::Codex => ("codex", "Ask Codex"),
            Client::Gemini => ("gemini", "Type your message"),
            Client::Opencode => ("opencode", "Ask anything"),
            Client::Dsh => {
                ("dsh --profile web --patch terminal.yml --no-open --port 0", "ready for a prompt")
            }
        };
        let terminal = self.terminal("session", line);
        terminal.shows(prompt);
        terminal
    }
}

/// Codex's daemon would outlive the test.
impl Drop for Installed {
    fn drop(&mut self) {
        if self.client == Client::Codex {
            let _ = as_user("codex", &self.station, &self.api)
                .args(["app-server", "daemon", "stop"])
                .output();
        }
    }
}
