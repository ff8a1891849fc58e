"""Writes DJI's Waypoint Markup Language (WPML) 1.0.2: a ZIP archive with an editable template and a wayline."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import ZIP_DEFLATED, ZipFile

from railpath.applications.mapping.mission.flight_plan import GIMBAL_PITCH_DEG, FlightPlan, Waypoint

NAMESPACES = {"xmlns": "http://www.opengis.net/kml/2.2", "xmlns:wpml": "http://www.dji.com/wpmz/1.0.2"}
KML_TAGS = ("Document", "Folder", "Placemark", "Point", "coordinates")
"""Every other element is in the wpml namespace."""
MAVIC_3E, MAVIC_3E_CAMERA = 77, 66
"""WPML requires an aircraft and a payload."""
HEIGHT_MODE = "relativeToStartPoint"
HEADING = {"waypointHeadingMode": "followWayline", "waypointHeadingPathMode": "followBadArc"}
"""followBadArc is DJI's name for the shorter rotation."""
STOP_TURN = {"waypointTurnMode": "toPointAndStopWithDiscontinuityCurvature", "waypointTurnDampingDist": 0}
PASS_TURN = {"waypointTurnMode": "toPointAndPassWithContinuityCurvature", "waypointTurnDampingDist": 0.2}

Elements = dict[str, Any]
"""Each value is text, a nested dict, or a list for a repeated element."""


def write_wpml_archive(file: Path, plan: FlightPlan) -> None:
    with ZipFile(file, "w", ZIP_DEFLATED) as archive:
        archive.writestr("wpmz/template.kml", _serialize_document(plan, _build_template(plan)))
        archive.writestr("wpmz/waylines.wpml", _serialize_document(plan, _build_wayline(plan)))


def _serialize_document(plan: FlightPlan, folder: Elements) -> bytes:
    root = ElementTree.Element("kml", NAMESPACES)
    _append_elements(root, {"Document": {"missionConfig": _build_mission_config(plan), "Folder": folder}})
    ElementTree.indent(root)
    return ElementTree.tostring(root, "UTF-8", xml_declaration=True)


def _append_elements(parent: ElementTree.Element, elements: Elements) -> None:
    for tag, content in elements.items():
        for value in content if isinstance(content, list) else [content]:
            child = ElementTree.SubElement(parent, tag if tag in KML_TAGS else f"wpml:{tag}")
            if isinstance(value, dict):
                _append_elements(child, value)
            else:
                child.text = str(value)


def _build_mission_config(plan: FlightPlan) -> Elements:
    return {
        # Climbs to the higher of takeOffSecurityHeight and the first waypoint, and then flies level.
        "flyToWaylineMode": "safely",
        "finishAction": "goHome",
        "exitOnRCLost": "executeLostAction",
        "executeRCLostAction": "goBack",
        "takeOffSecurityHeight": plan.takeoff.altitude_m,
        "globalTransitionalSpeed": plan.speed_m_s,
        "globalRTHHeight": plan.return_altitude_m,
        "droneInfo": {"droneEnumValue": MAVIC_3E, "droneSubEnumValue": 0},
        "payloadInfo": {"payloadEnumValue": MAVIC_3E_CAMERA, "payloadPositionIndex": 0},
    }


def _build_template(plan: FlightPlan) -> Elements:
    def build_fields(waypoint: Waypoint) -> Elements:
        return {
            "useGlobalHeight": 0,
            # Required, but the ellipsoid height is unknown. In HEIGHT_MODE, `height` applies.
            "ellipsoidHeight": waypoint.altitude_m,
            "height": waypoint.altitude_m,
            "useGlobalSpeed": 1,
            "useGlobalHeadingParam": 1,
            "useGlobalTurnParam": 0,
            "gimbalPitchAngle": GIMBAL_PITCH_DEG,
        }

    return {
        "templateType": "waypoint",
        "templateId": 0,
        "waylineCoordinateSysParam": {"coordinateMode": "WGS84", "heightMode": HEIGHT_MODE},
        "autoFlightSpeed": plan.speed_m_s,
        "globalHeight": plan.takeoff.altitude_m,
        "gimbalPitchMode": "usePointSetting",
        "globalWaypointHeadingParam": HEADING,
        "globalWaypointTurnMode": STOP_TURN["waypointTurnMode"],
        "globalUseStraightLine": 1,
        "Placemark": _build_placemarks(plan, list(map(build_fields, plan.transit + plan.survey))),
    }


def _build_wayline(plan: FlightPlan) -> Elements:
    fields = [
        {"executeHeight": waypoint.altitude_m, "waypointSpeed": plan.speed_m_s, "waypointHeadingParam": HEADING}
        for waypoint in plan.transit + plan.survey
    ]
    return {
        "templateId": 0,
        "executeHeightMode": HEIGHT_MODE,
        "waylineId": 0,
        "autoFlightSpeed": plan.speed_m_s,
        "Placemark": _build_placemarks(plan, fields),
    }


def _build_placemarks(plan: FlightPlan, file_specific_fields: list[Elements]) -> list[Elements]:
    waypoints = plan.transit + plan.survey
    first_index = len(plan.transit)
    last_index = len(waypoints) - 1
    placemarks = [
        {
            "Point": {"coordinates": f"{waypoint.longitude:.8f},{waypoint.latitude:.8f}"},
            "index": index,
            **fields,
            "waypointTurnParam": PASS_TURN if first_index < index < last_index else STOP_TURN,
            "useStraightLine": 1,
        }
        for index, (waypoint, fields) in enumerate(zip(waypoints, file_specific_fields))
    ]
    on_arrival = {"actionTriggerType": "reachPoint"}
    by_distance = {"actionTriggerType": "multipleDistance", "actionTriggerParam": plan.photo_spacing_m}
    photo = ("takePhoto", {"payloadPositionIndex": 0, "fileSuffix": "track", "useGlobalPayloadLensIndex": 1})
    placemarks[first_index]["actionGroup"] = [
        _build_action_group(0, first_index, first_index, on_arrival, [_build_gimbal_action(), photo]),
        _build_action_group(1, first_index, last_index, by_distance, [photo]),
    ]
    placemarks[last_index]["actionGroup"] = _build_action_group(2, last_index, last_index, on_arrival, [photo])
    return placemarks


def _build_action_group(
    group_id: int, start_index: int, end_index: int, trigger: Elements, actions: list[tuple[str, Elements]]
) -> Elements:
    return {
        "actionGroupId": group_id,
        "actionGroupStartIndex": start_index,
        "actionGroupEndIndex": end_index,
        "actionGroupMode": "sequence",
        "actionTrigger": trigger,
        "action": [
            {"actionId": index, "actionActuatorFunc": function, "actionActuatorFuncParam": parameters}
            for index, (function, parameters) in enumerate(actions)
        ],
    }


def _build_gimbal_action() -> tuple[str, Elements]:
    return "gimbalRotate", {
        "gimbalHeadingYawBase": "north",
        "gimbalRotateMode": "absoluteAngle",
        "gimbalPitchRotateEnable": 1,
        "gimbalPitchRotateAngle": GIMBAL_PITCH_DEG,
        "gimbalRollRotateEnable": 0,
        "gimbalRollRotateAngle": 0,
        "gimbalYawRotateEnable": 0,
        "gimbalYawRotateAngle": 0,
        "gimbalRotateTimeEnable": 0,
        "gimbalRotateTime": 0,
        "payloadPositionIndex": 0,
    }
