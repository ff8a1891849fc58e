<?xml version='1.0' encoding='utf-8'?>
<annotations>
  <version>1.1</version>
  <meta>
    <task>
      <labels>
        <label>
          <name>rail</name>
          <attributes>
            <attribute>
              <name>railpath</name>
              <mutable>False</mutable>
              <input_type>text</input_type>
              <default_value />
            </attribute>
          </attributes>
        </label>
        <label>
          <name>route rail</name>
          <attributes>
            <attribute>
              <name>railpath</name>
              <mutable>False</mutable>
              <input_type>text</input_type>
              <default_value />
            </attribute>
          </attributes>
        </label>
        <label>
          <name>switch</name>
          <attributes>
            <attribute>
              <name>railpath</name>
              <mutable>False</mutable>
              <input_type>text</input_type>
              <default_value />
            </attribute>
          </attributes>
        </label>
        <label>
          <name>railpath</name>
          <attributes>
            <attribute>
              <name>railpath</name>
              <mutable>False</mutable>
              <input_type>text</input_type>
              <default_value />
            </attribute>
          </attributes>
        </label>
      </labels>
    </task>
  </meta>
  <image id="0" name="cab.png" width="640" height="352">
    <polyline label="rail" occluded="0" points="247.18,358.19;267.41,290.64;286.99,225.28;302.45,173.67;313.23,137.67;318.02,121.66" group_id="1">
      <attribute name="railpath">{"score": 0.9, "id": 0}</attribute>
    </polyline>
    <polyline label="rail" occluded="0" points="391.82,358.19;371.59,290.64;352.01,225.28;336.55,173.67;325.77,137.67;320.98,121.66" group_id="1">
      <attribute name="railpath">{"score": 0.9, "id": 0}</attribute>
    </polyline>
    <polyline label="rail" occluded="0" points="283.34,237.47;293.25,209.0;307.71,181.45;328.66,159.7;359.82,144.53;387.09,137.78" group_id="2">
      <attribute name="railpath">{"score": 0.9, "id": 1}</attribute>
    </polyline>
    <polyline label="rail" occluded="0" points="355.66,237.47;348.53,209.0;346.54,181.45;354.58,159.7;376.85,144.53;400.28,137.78" group_id="2">
      <attribute name="railpath">{"score": 0.9, "id": 1}</attribute>
    </polyline>
    <polyline label="route rail" occluded="0" points="247.18,358.19;267.41,290.64;286.99,225.28;302.45,173.67;313.23,137.67;318.02,121.66" group_id="3">
      <attribute name="railpath">{"score": 0.9}</attribute>
    </polyline>
    <polyline label="route rail" occluded="0" points="391.82,358.19;371.59,290.64;352.01,225.28;336.55,173.67;325.77,137.67;320.98,121.66" group_id="3">
      <attribute name="railpath">{"score": 0.9}</attribute>
    </polyline>
    <polyline label="route rail" occluded="0" points="247.18,358.19;266.04,295.24;284.3,234.34;304.59,186.25;340.0,152.7;387.09,137.78" group_id="4">
      <attribute name="railpath">{"score": 0.9}</attribute>
    </polyline>
    <polyline label="route rail" occluded="0" points="391.82,358.19;372.96,295.24;354.74,234.34;346.28,186.25;361.8,152.7;400.28,137.78" group_id="4">
      <attribute name="railpath">{"score": 0.9}</attribute>
    </polyline>
    <points label="switch" occluded="0" points="319.5,237.47" group_id="0">
      <attribute name="railpath">{"paths": [0, 1]}</attribute>
    </points>
    <tag label="railpath">
      <attribute name="railpath">{"view": "cab", "frame": 0, "time": null, "partial": false, "groups": ["night"]}</attribute>
    </tag>
  </image>
</annotations>