"""Run by `benchmarks.volumes` in pyradiomics' own environment.

Reads a JSON request on each line, and answers with the seconds that it took and the values.
"""

import json
import logging
import sys
import time

import SimpleITK as sitk
from radiomics.featureextractor import RadiomicsFeatureExtractor

logging.getLogger("radiomics").setLevel(logging.ERROR)
sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
extractor = RadiomicsFeatureExtractor(binWidth=25, additionalInfo=False)
for line in sys.stdin:
    image, mask, features = json.loads(line)
    extractor.disableAllFeatures()
    extractor.enableFeaturesByName(**features)
    start = time.perf_counter()
    values = extractor.execute(image, mask)
    print(json.dumps([time.perf_counter() - start, {k: float(v) for k, v in values.items()}]), flush=True)
