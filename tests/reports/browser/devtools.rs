//! One tab of a headless Chromium, driven through the DevTools protocol over a pair of pipes.

use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(60);
/// Chromium reads commands from descriptor 3, and answers on 4.
const WITH_PIPES: &str = r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;
const FLAGS: [&str; 9] = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--hide-scrollbars",
    "--disable-smooth-scrolling",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-startup-window",
    "--remote-debugging-pipe",
];

pub struct Tab {
    browser: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    calls: u64,
    /// Those that came while an answer was awaited.
    pub events: Vec<Value>,
}

impl Tab {
    pub fn launch(profile: &Path) -> Self {
        let mut command = Command::new("sh");
        command
            .args(["-c", WITH_PIPES, "sh"])
            .args(FLAGS)
            .arg(format!("--user-data-dir={}", profile.display()));
        let mut browser = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (sender, messages) = mpsc::channel();
        let mut answers = BufReader::new(browser.stdout.take().unwrap()).split(0).map_while(Result::ok);
        std::thread::spawn(move || {
            answers.try_for_each(|bytes| sender.send(serde_json::from_slice(&bytes).ok()?).ok())
        });

        let mut tab = Self { browser, messages, session: None, calls: 0, events: Vec::new() };
        let target = tab.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut attached = tab.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        tab.session = Some(attached["sessionId"].take());
        tab
    }

    fn send(&mut self, method: &str, params: Value) -> std::io::Result<()> {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        self.browser.stdin.as_ref().unwrap().write_all(format!("{message}\0").as_bytes())
    }

    #[track_caller]
    fn receive(&mut self, what: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            match self.messages.recv_timeout(PATIENCE) {
                Ok(message) if is_wanted(&message) => return message,
                Ok(event) => self.events.push(event),
                Err(error) => panic!("chromium did not answer {what}: {error}"),
            }
        }
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params).expect("chromium is missing, or has ended");
        let id = self.calls;
        let mut answer = self.receive(method, |message| message["id"] == id);
        assert!(answer["error"].is_null(), "{method}: {answer}");
        answer["result"].take()
    }

    /// Returns once an event has come that meets the condition.
    #[track_caller]
    pub fn await_event(&mut self, what: &str, is_wanted: impl Fn(&Value) -> bool) {
        if !self.events.iter().any(&is_wanted) {
            self.receive(what, is_wanted);
        }
    }
}

impl Drop for Tab {
    /// An orderly end takes the browser's helper processes with it, and leaves its profile free to be removed.
    fn drop(&mut self) {
        self.session = None;
        let _ = self.send("Browser.close", json!({}));
        while self.messages.recv_timeout(PATIENCE).is_ok() {}
        let _ = self.browser.kill();
        let _ = self.browser.wait();
    }
}
