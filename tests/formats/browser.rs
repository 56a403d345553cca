//! Opens a report from a file in headless Chromium, and uses it as a reader would.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::tools;

const FLAGS: [&str; 8] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-pipe",
];

/// Chromium takes the DevTools protocol on descriptors 3 and 4, which `Command` cannot set up.
const WITH_PIPES: &str = r#"exec "$@" 3<&0 4>&1 </dev/null >&2"#;

pub struct Browser {
    program: PathBuf,
}

/// A browser with one page open. Dropping it ends the browser.
pub struct Tab {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    sent: u64,
    loads: usize,
    folder: TempDir,
}

impl Browser {
    pub fn find() -> Option<Browser> {
        let program: PathBuf = tools::find(&["chromium", "chromium-browser", "google-chrome"])?;
        Some(Browser { program })
    }

    /// What `steps` returns on the page once it has loaded. See [`Tab::run`].
    pub fn run(&self, page: &str, steps: &str) -> Value {
        self.open(page).run(steps)
    }

    /// In a light window of 1440 by 1000 pixels.
    pub fn open(&self, page: &str) -> Tab {
        let folder: TempDir = tempfile::tempdir().unwrap();
        let log = std::fs::File::create(folder.path().join("log")).unwrap();
        let mut command: Command = Command::new("sh");
        command.args(["-c", WITH_PIPES, "sh"]).arg(&self.program);
        command.args(FLAGS).arg(format!(
            "--user-data-dir={}",
            folder.path().join("browser").display()
        ));
        // Chromium refuses to start as root with its sandbox on.
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::uid(&log.metadata().unwrap()) == 0 {
            command.arg("--no-sandbox");
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process: Child = command.stderr(log).spawn().unwrap();
        let mut tab: Tab = Tab {
            replies: BufReader::new(process.stdout.take().unwrap()),
            process,
            session: None,
            sent: 0,
            loads: 0,
            folder,
        };

        let target: Value = tab.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach: Value = json!({ "targetId": target["targetId"], "flatten": true });
        tab.session = Some(tab.call("Target.attachToTarget", attach)["sessionId"].take());
        tab.call("Page.enable", json!({}));
        tab.call(
            "Emulation.setFocusEmulationEnabled",
            json!({ "enabled": true }),
        );
        let reader: Value = json!({ "source": include_str!("reader.js") });
        tab.call("Page.addScriptToEvaluateOnNewDocument", reader);
        tab.set_window(1440, 1000);
        tab.set_colour_scheme("light");
        tab.show(page);
        tab
    }
}

impl Tab {
    /// Leaves the present page for this one.
    pub fn show(&mut self, page: &str) {
        let file: PathBuf = self.folder.path().join(format!("{}.html", self.sent));
        std::fs::write(&file, page).unwrap();
        self.load(
            "Page.navigate",
            json!({ "url": format!("file://{}", file.display()) }),
        );
    }

    pub fn reload(&mut self) {
        self.load("Page.reload", json!({}));
    }

    /// Leaves for another page, and goes Back.
    pub fn leave_and_return(&mut self) {
        self.show("<p>Elsewhere</p>");
        let history: Value = self.call("Page.getNavigationHistory", json!({}));
        let previous: usize = history["currentIndex"].as_u64().unwrap() as usize - 1;
        let entry: Value = json!({ "entryId": history["entries"][previous]["id"] });
        self.load("Page.navigateToHistoryEntry", entry);
    }

    pub fn set_window(&mut self, width: u32, height: u32) {
        let size =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", size);
        // The page hears of it with its next frame.
        let frame: &str = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))";
        self.call(
            "Runtime.evaluate",
            json!({ "expression": frame, "awaitPromise": true }),
        );
    }

    pub fn set_colour_scheme(&mut self, scheme: &str) {
        let features: Value = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        self.call(
            "Emulation.setEmulatedMedia",
            json!({ "features": features }),
        );
    }

    /// Presses real keys, such as `Tab` and `ArrowDown`, on whatever has the focus.
    pub fn press(&mut self, keys: &[&str]) {
        for &key in keys {
            let text: &str = if key == "Enter" { "\r" } else { "" };
            let down: Value = json!({ "type": "keyDown", "key": key, "code": key, "text": text });
            self.call("Input.dispatchKeyEvent", down);
            self.call(
                "Input.dispatchKeyEvent",
                json!({ "type": "keyUp", "key": key }),
            );
        }
    }

    /// What `steps`, the body of an async function that may use `reader.js`, returns.
    ///
    /// Any error on the page so far fails the test.
    pub fn run(&mut self, steps: &str) -> Value {
        let expression: String = format!("conclude(async () => {{ {steps} }})");
        let request =
            json!({ "expression": expression, "awaitPromise": true, "returnByValue": true });
        let reply: Value = self.call("Runtime.evaluate", request);
        let outcome: &str = (reply["result"]["value"].as_str())
            .unwrap_or_else(|| panic!("the steps did not run: {reply}"));
        let mut outcome: Value = serde_json::from_str(outcome).unwrap();
        assert_eq!(outcome["errors"], json!([]));
        outcome["result"].take()
    }

    fn load(&mut self, method: &str, parameters: Value) {
        let before: usize = self.loads;
        self.call(method, parameters);
        while self.loads == before {
            self.receive();
        }
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.sent += 1;
        let mut message: Value = json!({ "id": self.sent, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        let requests = self.process.stdin.as_mut().unwrap();
        // If the browser has gone, `receive` says why.
        let _ = requests.write_all(format!("{message}\0").as_bytes());
        loop {
            let mut reply: Value = self.receive();
            if reply["id"] == self.sent {
                assert!(reply["error"].is_null(), "{method}: {reply}");
                return reply["result"].take();
            }
        }
    }

    fn receive(&mut self) -> Value {
        let mut bytes: Vec<u8> = Vec::new();
        self.replies.read_until(0, &mut bytes).unwrap();
        if bytes.pop() != Some(0) {
            let log = std::fs::read_to_string(self.folder.path().join("log"));
            panic!("the browser ended: {}", log.unwrap_or_default());
        }
        let message: Value = serde_json::from_slice(&bytes).unwrap();
        assert_ne!(message["method"], "Inspector.targetCrashed");
        let is_restored: bool = message["params"]["type"] == "BackForwardCacheRestore";
        self.loads += usize::from(message["method"] == "Page.loadEventFired" || is_restored);
        message
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        // Chromium ends once its pipe is closed, and only then can its folder be removed.
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}
