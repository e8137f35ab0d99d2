//! curl, `openssl s_client` and Python's HTTP server.

use std::process::Child;

use super::*;

const PAGE: &str = "a page from a real HTTP server";

/// `keyfade serve` in front of Python's HTTP server.
struct Site {
    scratch: Scratch,
    server: Listening,
    http: Child,
}

impl Site {
    fn new(options: &str) -> Self {
        let scratch = Scratch::new();
        fs::write(scratch.path("page"), PAGE).unwrap();
        fs::write(scratch.path("request"), "GET /page HTTP/1.0\r\n\r\n").unwrap();
        let mut http = scratch
            .command("python3 -u -m http.server --bind 127.0.0.1 0")
            .spawn()
            .expect("python3");
        let banner = lines(http.stdout.take().unwrap()).recv_timeout(DEADLINE).unwrap();
        let port = banner.split(' ').skip_while(|word| *word != "port").nth(1).unwrap();
        Self { server: scratch.serve(&format!("127.0.0.1:{port}"), options), scratch, http }
    }

    fn curl(&self, arguments: &str) -> String {
        self.scratch
            .run(&format!("curl -sS --noproxy * --max-time 60 {arguments}"), b"")
            .ends(0, "")
            .text()
    }

    fn new_ticket(&self) {
        self.scratch.run("keyfade ticket --server-key state/server.pub -o ticket", b"").ends(0, "");
    }

    /// Sends the request as early data, and then `input`.
    fn s_client(&self, options: &str, input: &[u8]) -> Ran {
        let identity = fs::read_to_string(self.scratch.path("ticket/identity")).unwrap();
        let line = format!(
            "timeout 30 openssl s_client -connect {} -tls1_3 -psk_session ticket/session.pem -psk_identity {identity} \
             -early_data request -ign_eof {options}",
            self.server.address
        );
        self.scratch.run(&line, input)
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ = self.http.kill();
        let _ = self.http.wait();
    }
}

#[test]
fn curl_fetches_a_page_in_the_first_flight() {
    let site = Site::new("");
    let forwarder = site.scratch.listen(&site.server.connect());
    assert_eq!(site.curl(&format!("http://{}/page", forwarder.address)), PAGE);
    site.server.logs("early data accepted");
}

#[test]
fn curl_fetches_a_page_over_plain_tls_from_the_same_port() {
    for options in ["", "--alpn http/1.1"] {
        let site = Site::new(options);
        let url = format!("https://{}/page", site.server.address);
        assert_eq!(site.curl(&format!("--cacert state/cert.pem {url}")), PAGE);

        let inspected = site.scratch.run("keyfade inspect state/server.pub", b"").text();
        let pins = inspected.split_whitespace().find(|word| word.starts_with("sha256//")).unwrap();
        assert_eq!(site.curl(&format!("--insecure --pinnedpubkey {pins} {url}")), PAGE);
    }
}

#[test]
fn s_client_gets_early_data_accepted_once() {
    for (serve, s_client) in [
        ("", ""),
        ("--alpn http/1.1", "-alpn http/1.1"),
        ("", "-groups X25519"),
        ("", "-groups P-384"),
    ] {
        let site = Site::new(serve);
        site.new_ticket();
        let first = site.s_client(s_client, b"").text();
        assert!(first.contains("Early data was accepted") && first.contains(PAGE), "{first}");

        let again = site.s_client(s_client, b"");
        assert!(again.code != 0 && !again.text().contains(PAGE), "{again:?}");
        site.server.logs("seen this flight before");
    }
}

#[test]
fn a_hello_retry_drops_the_early_data_and_keeps_the_connection() {
    let site = Site::new("");
    site.new_ticket();
    let output = site.s_client("-groups ffdhe2048:X25519", b"GET /absent HTTP/1.0\r\n\r\n").text();
    assert!(output.contains("Early data was rejected"), "{output}");
    assert!(output.contains("404") && !output.contains(PAGE), "{output}");
    site.server.logs("did not match");
}
