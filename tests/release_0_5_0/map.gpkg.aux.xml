<PAMDataset>
  <Metadata>
    <MDI key="accuracy_m">null</MDI>
    <MDI key="area_km2">0.0046</MDI>
    <MDI key="crossings">2</MDI>
    <MDI key="ends">6</MDI>
    <MDI key="inferred_km">0.124</MDI>
    <MDI key="switches">0</MDI>
    <MDI key="track_km">0.573</MDI>
  </Metadata>
</PAMDataset>
