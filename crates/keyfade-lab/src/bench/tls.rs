//! Whole TLS and QUIC connections on loopback.

use std::time::{Duration, Instant};

use keyfade_flight::Scheme;
use keyfade_flight::capacity::Capacity;
use keyfade_net::EarlyData;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Runtime;

use super::{Benchmark, Measurement};
use crate::Result;
use crate::measure::{median, process_cpu, resident_bytes};
use crate::relay::Relay;
use crate::relay::udp::UdpRelay;
use crate::rig::{Rig, exchange, exchange_quic};

pub(super) const REQUEST: &[u8] = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";

pub(super) fn benchmarks() -> Vec<Benchmark> {
    let mut all = Vec::new();
    for (round_trip, runs) in [(5, 31), (200, 3)] {
        for (name, early_data) in [("early", true), ("plain", false)] {
            let run = move || reply(Duration::from_millis(round_trip), early_data, runs);
            all.push(Benchmark::new(format!("tls/reply-{round_trip}ms/{name}"), run));
            let run = move || {
                quic_reply(Scheme::TbBfe, Duration::from_millis(round_trip), early_data, runs)
            };
            all.push(Benchmark::new(format!("quic/reply-{round_trip}ms/{name}"), run));
        }
    }
    for &scheme in &Scheme::ALL[1..] {
        let run = move || quic_reply(scheme, Duration::from_millis(200), true, 3);
        all.push(Benchmark::new(format!("quic/reply-200ms/{scheme}"), run));
    }
    for &scheme in Scheme::ALL {
        let run = move || Ok(quic_replies(scheme, Duration::from_millis(200), true, 3)?[1]);
        all.push(Benchmark::new(format!("quic/on-wire-200ms/{scheme}"), run));
    }
    all.push(Benchmark::new("tls/hold-2000", || hold(2000)).heavy());
    all.push(Benchmark::new("tls/churn-50000", || churn(50_000)).heavy());
    all
}

/// From before a long-running client makes its flight, to the first byte of the reply.
pub(crate) fn reply(round_trip: Duration, early_data: bool, runs: u32) -> Result<Measurement> {
    Runtime::new()?.block_on(async {
        let rig = Rig::start(Capacity::DEFAULT.rate).await?;
        let relay = Relay::start(rig.address, round_trip)?;
        let client = rig.client(relay.address, early_data).await?;
        relay.first_flights.recv()?;
        let (cpu_start, mut times) = (process_cpu(), Vec::new());
        for _ in 0..runs {
            let exchange = exchange(&client, REQUEST).await?;
            expect(exchange.early_data, early_data)?;
            times.push(exchange.first_byte);
        }
        let first_flight =
            Measurement::of((process_cpu() - cpu_start) / runs, relay.first_flights.recv()?.len());
        Ok(Measurement { wall: Some(median(times)), ..first_flight })
    })
}

/// The same over QUIC, where no handshake of the transport's own goes uncounted.
pub(crate) fn quic_reply(
    scheme: Scheme,
    round_trip: Duration,
    early_data: bool,
    runs: u32,
) -> Result<Measurement> {
    Ok(quic_replies(scheme, round_trip, early_data, runs)?[0])
}

/// Counted from before the flight is made, and from its first datagram.
fn quic_replies(
    scheme: Scheme,
    round_trip: Duration,
    early_data: bool,
    runs: u32,
) -> Result<[Measurement; 2]> {
    Runtime::new()?.block_on(async {
        let rig = Rig::start_quic(scheme).await?;
        let relay = UdpRelay::start(rig.address, round_trip)?;
        let client = rig.client(relay.address, early_data).await?;
        tokio::time::sleep(2 * round_trip + Duration::from_millis(50)).await;
        relay.reset();
        let (cpu_start, mut whole, mut on_wire) = (process_cpu(), Vec::new(), Vec::new());
        for _ in 0..runs {
            let start = Instant::now();
            let exchange = exchange_quic(&client, REQUEST).await?;
            expect(exchange.early_data, early_data)?;
            let left = relay.take_first_initial().ok_or("no datagram passed the relay")?;
            whole.push(exchange.first_byte);
            on_wire.push(exchange.first_byte - left.duration_since(start));
        }
        let each = Measurement::of((process_cpu() - cpu_start) / runs, relay.first_flight_len());
        Ok([whole, on_wire].map(|times| Measurement { wall: Some(median(times)), ..each }))
    })
}

/// Keeps connections open through the terminator. The bytes are the growth for each, with its
/// client and upstream in the same process.
fn hold(count: u32) -> Result<Measurement> {
    Runtime::new()?.block_on(async {
        let rig = Rig::start(f64::from(count) / 10.0).await?;
        let client = rig.client(rig.address, true).await?;
        let (cpu_start, resident) = (process_cpu(), resident_bytes()?);
        let mut streams = Vec::new();
        for _ in 0..count {
            streams.push(client.connect(REQUEST).await?);
        }
        for stream in &mut streams {
            stream.write_all(REQUEST).await?;
            stream.read_exact(&mut [0; 2 * REQUEST.len()]).await?;
        }
        let bytes = resident_bytes()?.saturating_sub(resident) / u64::from(count);
        Ok(Measurement::of((process_cpu() - cpu_start) / count, bytes as usize))
    })
}

/// Runs connections one after another. The bytes are how much higher memory peaks in the second
/// half of them than in the first.
fn churn(count: u32) -> Result<Measurement> {
    Runtime::new()?.block_on(async {
        let rig = Rig::start(500.0).await?;
        let client = rig.client(rig.address, true).await?;
        let (cpu_start, wall_start, mut peaks) = (process_cpu(), Instant::now(), [0; 2]);
        for number in 0..count {
            exchange(&client, REQUEST).await?;
            let peak = &mut peaks[usize::from(number >= count / 2)];
            *peak = resident_bytes()?.max(*peak);
        }
        let growth = peaks[1].saturating_sub(peaks[0]) as usize;
        let each = Measurement::of((process_cpu() - cpu_start) / count, growth);
        Ok(Measurement { wall: Some(wall_start.elapsed() / count), ..each })
    })
}

pub(super) fn expect(outcome: EarlyData, accepted: bool) -> Result<()> {
    if (outcome == EarlyData::Accepted) == accepted {
        return Ok(());
    }
    Err(format!("the benchmark took the wrong path: {outcome}").into())
}
