//! Loopback ports, and a client for them.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{LazyLock, Mutex};

use super::Pki;

/// A port for a child to listen on.
///
/// It lies below the range that the kernel hands to outgoing connections, so none of those can take it
/// before the child binds it, or while the child restarts.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    std::iter::repeat_with(|| rand::random_range(12_000..32_000))
        .take(1000)
        .find(|&port| {
            GIVEN.lock().unwrap().insert(port) && TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
        })
        .expect("a free port on 127.0.0.1")
}

/// An address of ours that hangs up on every caller.
pub fn dead_end() -> SocketAddr {
    static ADDRESS: LazyLock<SocketAddr> = LazyLock::new(|| {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a port on 127.0.0.1");
        let address = listener.local_addr().expect("a bound address");
        std::thread::spawn(move || listener.incoming().for_each(drop));
        address
    });
    *ADDRESS
}

/// A client that trusts the lab's authority alone. It belongs to the runtime that first uses it.
pub fn http_client() -> reqwest::Client {
    let authority =
        reqwest::Certificate::from_pem(Pki::shared().ca_pem.as_bytes()).expect("a PEM certificate");
    reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .tls_certs_only([authority])
        .build()
        .expect("an HTTP client")
}
