import json
import math
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import av
import numpy as np
import pytest
from helpers import write_video
from pymavlink import mavutil
from pymavlink.dialects.v20 import common
from vehicles import DISARMED, GUIDED, LOITER, POSITION, MockVehicle, encode_heartbeat, find_free_port, wait_until

from railpath import Detector, RailpathError, Scene, UsageError
from railpath.applications.follow import mavlink
from railpath.applications.follow.follower import Command
from railpath.applications.follow.mavlink import Autopilot, encode_set_point
from railpath.applications.follow.vehicles import VEHICLE_TYPES, parse_heartbeat
from railpath.cli import app

GIMBAL = encode_heartbeat(component=154, vehicle_type=26, autopilot=0)
GROUND_STATION = encode_heartbeat(255, 190, vehicle_type=6, autopilot=8)
ANTENNA_TRACKER = encode_heartbeat(2, vehicle_type=5, autopilot=3)


@pytest.fixture(autouse=True)
def shorten_discovery(monkeypatch):
    monkeypatch.setattr(mavlink, "DISCOVERY_WINDOW_S", 0.5)


def steer_until(autopilot, command, until):
    wait_until(lambda: autopilot.steer(command, time.monotonic()) or until())


def get_targets(vehicle):
    return {(message.target_system, message.target_component) for message in vehicle.set_points}


def test_set_point_matches_the_reference_bytes():
    protocol = common.MAVLink(None, 1, 191)
    expected = "fd3500000001bf54" + "00" * 21 + "400000003f" + "00" * 20 + "cdcccc3dc7050101083dff"
    assert encode_set_point(protocol, Command(2, 0.5, 0.1), (1, 1), 0).pack(protocol).hex() == expected


def test_command_is_repeated_ramped_and_expires():
    with MockVehicle(encode_heartbeat()) as vehicle, Autopilot(vehicle.address) as autopilot:
        steer_until(autopilot, Command(5), lambda: any(vehicle.speeds))
        wait_until(lambda: vehicle.speeds[-1] == 0)
    assert np.diff([0, *vehicle.speeds]).max() == pytest.approx(1.5 * 0.05, abs=1e-6)


def test_deceleration_limit_exceeds_the_acceleration_limit():
    with MockVehicle(encode_heartbeat()) as vehicle, Autopilot(vehicle.address) as autopilot:
        steer_until(autopilot, Command(1), lambda: max(vehicle.speeds, default=0) > 0.9)
        steer_until(autopilot, Command(0.1), lambda: vehicle.speeds[-1] < 0.2)
    assert np.isclose(np.diff(vehicle.speeds), -3 * 0.05, atol=1e-4).any()


def test_exception_sends_zero_velocity():
    with (
        MockVehicle(encode_heartbeat()) as vehicle,
        pytest.raises(ZeroDivisionError),
        Autopilot(vehicle.address) as autopilot,
    ):
        steer_until(autopilot, Command(5, 0, 0.2), lambda: any(vehicle.speeds))
        raise ZeroDivisionError
    assert (vehicle.set_points[-1].vx, vehicle.set_points[-1].yaw_rate) == (0, 0)


def test_file_path_is_rejected_as_an_address():
    with pytest.raises(UsageError, match="udpin"):
        Autopilot("flight.log")


def test_gimbals_ground_stations_and_later_vehicles_are_ignored():
    vehicle = MockVehicle(encode_heartbeat(), GIMBAL, GROUND_STATION, ANTENNA_TRACKER)
    with vehicle, Autopilot(vehicle.address) as autopilot:
        vehicle.heartbeats += (encode_heartbeat(8),)
        steer_until(autopilot, Command(1), lambda: len(vehicle.speeds) > 8)
    assert get_targets(vehicle) == {(7, 1)}


def test_heartbeats_identify_an_onboard_computer():
    def get_companion_heartbeats():
        return [m for m in vehicle.messages if m.get_type() == "HEARTBEAT" and m.get_srcSystem() == 7]

    with MockVehicle(encode_heartbeat()) as vehicle, Autopilot(vehicle.address):
        wait_until(get_companion_heartbeats)
    assert {(m.get_srcComponent(), m.type, m.autopilot) for m in get_companion_heartbeats()} == {(191, 18, 8)}


def test_several_vehicles_require_a_system_id():
    with MockVehicle(encode_heartbeat(7), encode_heartbeat(8)) as vehicles:
        with pytest.raises(UsageError, match=r"7, 8 .* --vehicle"), Autopilot(vehicles.address):
            pass
        assert vehicles.set_points == []
        with Autopilot(vehicles.address, 8):
            wait_until(lambda: vehicles.set_points)
    assert get_targets(vehicles) == {(8, 1)}


def test_set_points_are_sent_only_to_the_selected_peer():
    port = find_free_port()
    selected, other = MockVehicle(encode_heartbeat(7), port=port), MockVehicle(encode_heartbeat(8), port=port)
    with selected, other, Autopilot(f"udpin:127.0.0.1:{port}", 7):
        wait_until(lambda: selected.set_points)
    assert other.set_points == []


def test_duplicate_system_id_is_rejected():
    port = find_free_port()
    first, second = MockVehicle(encode_heartbeat(1), port=port), MockVehicle(encode_heartbeat(1), port=port)
    with (
        first,
        second,
        pytest.raises(UsageError, match=r"MAV_SYS_ID .* MAV_SYSID"),
        Autopilot(f"udpin:127.0.0.1:{port}", 1),
    ):
        pass


@pytest.mark.parametrize("heartbeats, system", [((), None), ((GIMBAL,), None), ((encode_heartbeat(1),), 2)])
def test_discovery_timeout_sends_no_set_points(monkeypatch, heartbeats, system):
    monkeypatch.setattr(mavlink, "DISCOVERY_TIMEOUT_S", 0.3)
    vehicle = MockVehicle(*heartbeats)
    with vehicle, pytest.raises(RailpathError, match="no heartbeat"), Autopilot(vehicle.address, system):
        pass
    assert vehicle.set_points == []


def test_heartbeat_timeout_sends_zero_and_raises(monkeypatch):
    vehicle = MockVehicle(encode_heartbeat(), GROUND_STATION)
    with vehicle, pytest.raises(RailpathError, match="from vehicle 7"), Autopilot(vehicle.address) as autopilot:
        steer_until(autopilot, Command(1), lambda: any(vehicle.speeds))
        vehicle.heartbeats = (GROUND_STATION,)
        monkeypatch.setattr(mavlink, "HEARTBEAT_TIMEOUT_S", 0.3)
        steer_until(autopilot, Command(1), lambda: False)
    assert vehicle.speeds[-1] == 0


def test_closed_connection_raises_and_prints_nothing(capfd):
    with socket.create_server(("127.0.0.1", 0)) as server:
        autopilot = Autopilot(f"tcp:127.0.0.1:{server.getsockname()[1]}")
        connection, _ = server.accept()
        connection.sendall(encode_heartbeat())
        with pytest.raises(RailpathError, match=r"link failed .*(closed|reset|pipe)"), autopilot:
            connection.close()
            steer_until(autopilot, Command(1), lambda: False)
    assert capfd.readouterr().out == ""


def test_tcpin_accepts_a_connection():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    autopilot = Autopilot(f"tcpin:127.0.0.1:{port}")
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"noise" + encode_heartbeat())
        with autopilot:
            assert autopilot.vehicle.system == 7


@pytest.mark.skipif(sys.platform != "linux", reason="needs a pseudo-terminal")
def test_serial_port_receives_a_heartbeat_and_its_loss_raises(capfd):
    controller, port = os.openpty()

    def send_reply():
        os.read(controller, 300)
        os.write(controller, encode_heartbeat())

    autopilot = Autopilot(f"{os.ttyname(port)},57600")
    threading.Thread(target=send_reply, daemon=True).start()
    with pytest.raises(RailpathError, match="link failed"), autopilot:
        os.close(controller)
        steer_until(autopilot, Command(1), lambda: False)
    os.close(port)
    assert capfd.readouterr().out == ""


def test_udp_port_in_use_is_rejected():
    with socket.socket(type=socket.SOCK_DGRAM) as ground_station:
        ground_station.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        ground_station.bind(("127.0.0.1", 0))
        with pytest.raises(RailpathError, match="in use"):
            Autopilot(f"udpin:127.0.0.1:{ground_station.getsockname()[1]}")


@pytest.mark.parametrize(
    "packet, obeys, in_other_mode",
    [
        (encode_heartbeat(), True, False),
        (encode_heartbeat(flags=DISARMED), False, False),
        (encode_heartbeat(mode=POSITION), False, True),
        (encode_heartbeat(autopilot=3, mode=GUIDED), True, False),
        (encode_heartbeat(autopilot=3, mode=LOITER), False, True),
        (encode_heartbeat(flags=0, mode=0), False, False),
    ],
)
def test_mode_is_parsed_from_the_heartbeat(packet, obeys, in_other_mode):
    vehicle = parse_heartbeat(common.MAVLink(None).parse_char(packet), None, 0)
    assert (vehicle.obeys, vehicle.in_other_mode) == (obeys, in_other_mode)


@pytest.mark.parametrize("vehicle_type", sorted(set(mavutil.AP_MAV_TYPE_MODE_MAP_DEFAULT) & VEHICLE_TYPES))
def test_only_the_guided_mode_of_each_ardupilot_firmware_accepts_set_points(vehicle_type):
    for mode, name in mavutil.AP_MAV_TYPE_MODE_MAP_DEFAULT[vehicle_type].items():
        packet = encode_heartbeat(vehicle_type=vehicle_type, autopilot=3, mode=mode)
        vehicle = parse_heartbeat(common.MAVLink(None).parse_char(packet), None, 0)
        assert (vehicle.obeys, vehicle.in_other_mode) == (name == "GUIDED", name != "GUIDED"), name


def test_zeros_are_sent_until_offboard_is_selected():
    with MockVehicle(encode_heartbeat(mode=POSITION)) as vehicle, Autopilot(vehicle.address) as autopilot:
        steer_until(autopilot, Command(2), lambda: len(vehicle.speeds) > 5)
        assert not any(vehicle.speeds)
        vehicle.heartbeats = (encode_heartbeat(),)
        steer_until(autopilot, Command(2), lambda: any(vehicle.speeds))


@pytest.fixture
def flight(tmp_path, ride):
    """A 30 s video that alternates forward and backward over one track."""
    images = [image[::2, ::2] for image, _ in ride("overhead")]
    return write_video(tmp_path / "flight.mp4", (images + images[::-1]) * 5, rate=10)


def test_replay_starts_after_the_network_is_compiled(monkeypatch, tmp_path, records):
    flight = write_video(tmp_path / "a.mp4", [np.zeros((48, 64, 3), np.uint8)] * 3, rate=10)
    clock = SimpleNamespace(now_s=0.0)
    monkeypatch.setattr(
        "railpath.io.sources.frame_source.time", SimpleNamespace(monotonic=lambda: clock.now_s, sleep=lambda _: None)
    )

    def detect_after_compiling(self, frame, memory=None):
        clock.now_s = 6.0
        return Scene("overhead", *frame.size, frame=frame.index, time=frame.time)

    monkeypatch.setattr(Detector, "detect_frame", detect_after_compiling)
    app(["follow", str(flight), "--json", str(tmp_path / "a.jsonl")], standalone_mode=False)
    assert [record["frame"] for record in records(tmp_path / "a.jsonl")][:2] == [0, 1]


def test_command_steers_the_selected_vehicle_and_stops_on_sighup(tmp_path, flight, offline):
    with MockVehicle(encode_heartbeat(7), encode_heartbeat(8)) as vehicle:
        options = ["--mavlink", vehicle.address, "--vehicle", "8", "--speed", "1", "--draw", "drawn.mp4"]
        command = [sys.executable, "-m", "railpath", "follow", flight, *options, "--json", "records.jsonl"]
        with subprocess.Popen(command, cwd=tmp_path, env=offline.environment()) as process:
            try:
                wait_until(lambda: process.poll() is not None or any(vehicle.speeds[-1:]))
                assert process.poll() is None
            finally:
                process.send_signal(signal.SIGHUP)
    assert {message.get_msgId() for message in vehicle.messages} == {0, 84}
    assert {(m.coordinate_frame, m.type_mask, m.vz) for m in vehicle.set_points} == {(8, 1479, 0)}
    assert get_targets(vehicle) == {(8, 1)}
    assert 0 < max(math.hypot(message.vx, message.vy) for message in vehicle.set_points) <= 1.0001
    assert vehicle.speeds[-5:] == [0] * 5
    records = [json.loads(line) for line in (tmp_path / "records.jsonl").read_text().splitlines()]
    assert any(record["guidance"]["command"]["forward_m_s"] > 0 for record in records if record["guidance"])
    with av.open(tmp_path / "drawn.mp4") as drawn:
        assert next(drawn.decode(video=0))
