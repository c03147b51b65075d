//! The flags and the gRPC server that Crossplane's function specification asks for.

use std::error::Error;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::path::PathBuf;

use clap::builder::FalseyValueParser;
use function_sdk_rust::proto::v1::function_runner_service_server::FunctionRunnerService;
use function_sdk_rust::proto::v1::{RunFunctionRequest, RunFunctionResponse};
use tonic::{Request, Response, Status};

const METRICS_PORT: u16 = 8080;

#[derive(clap::Parser)]
#[command(version, about)]
pub struct Flags {
    /// Where to listen for Crossplane. With no host, on every interface
    #[arg(long, env = "ADDRESS", value_name = "HOST:PORT", default_value = ":9443", value_parser = listen_address)]
    address: SocketAddr,

    /// A folder with tls.crt, tls.key, and the ca.crt that signed Crossplane's client certificate
    #[arg(long, env = "TLS_SERVER_CERTS_DIR", value_name = "FOLDER")]
    tls_certs_dir: Option<PathBuf>,

    /// Serve anyone, in plain text, even with --tls-certs-dir. For `crossplane render`
    #[arg(long)]
    insecure: bool,

    /// Log each run. Values are never logged
    #[arg(short, long, env = "DEBUG", value_parser = FalseyValueParser::new())]
    debug: bool,

    /// Where to serve /metrics, or "" for nowhere [default: port 8080 on the host of --address]
    #[arg(long, env = "METRICS_ADDRESS", value_name = "HOST:PORT")]
    metrics_address: Option<String>,

    /// The largest request to accept, in MiB
    #[arg(long, env = "MAX_RECV_MESSAGE_SIZE", value_name = "MIB", default_value_t = 4)]
    max_recv_message_size: u16,
}

pub async fn serve(flags: Flags) -> Result<(), String> {
    function_sdk_rust::logging::configure(flags.debug);
    let beside_grpc = SocketAddr::new(flags.address.ip(), METRICS_PORT);
    let args = function_sdk_rust::Args {
        debug: flags.debug,
        address: flags.address.to_string(),
        tls_certs_dir: flags.tls_certs_dir,
        insecure: flags.insecure,
        max_recv_message_size: Some(usize::from(flags.max_recv_message_size) << 20),
        metrics_address: flags.metrics_address.unwrap_or_else(|| beside_grpc.to_string()),
    };
    function_sdk_rust::serve(Function, &args)
        .await
        .map_err(|error| format!("cannot serve on {}: {}", flags.address, with_root_cause(&error)))
}

/// tonic says only "transport error", and keeps the reason at the end of the chain.
fn with_root_cause(error: &dyn Error) -> String {
    let message = error.to_string();
    match std::iter::successors(error.source(), |&cause| cause.source()).last() {
        Some(root) if !message.contains(&root.to_string()) => format!("{message}: {root}"),
        _ => message,
    }
}

fn listen_address(text: &str) -> Result<SocketAddr, String> {
    if let Some(port) = text.strip_prefix(':').and_then(|port| port.parse().ok()) {
        // `::` takes IPv4 as well, so it suits every cluster whose kernel has IPv6 at all.
        let has_ipv6 = UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)).is_ok();
        let host = if has_ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
        return Ok(SocketAddr::new(host, port));
    }
    let found = text.to_socket_addrs().map_err(|error| format!("{error}; write HOST:PORT or :PORT"))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "that host has no address".to_owned())
}

struct Function;

#[tonic::async_trait]
impl FunctionRunnerService for Function {
    async fn run_function(
        &self,
        request: Request<RunFunctionRequest>,
    ) -> Result<Response<RunFunctionResponse>, Status> {
        Ok(Response::new(crate::run::run(request.get_ref())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_name_a_host_or_leave_it_out() {
        assert_eq!(listen_address("127.0.0.1:9443").unwrap().to_string(), "127.0.0.1:9443");
        assert_eq!(listen_address("[::1]:9443").unwrap().to_string(), "[::1]:9443");
        assert!(listen_address("localhost:9443").unwrap().ip().is_loopback());
        let everywhere = listen_address(":9443").unwrap();
        assert!(everywhere.ip().is_unspecified());
        assert_eq!(everywhere.port(), 9443);
    }

    #[test]
    fn an_address_without_a_port_is_told_how_to_write_one() {
        assert!(listen_address("9443").unwrap_err().contains("HOST:PORT"));
    }
}
