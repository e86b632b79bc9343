# To bring these two lists up to date: python -m Testing.host.packaging
set(MODULE_PYTHON_SCRIPTS
  NeuralAnatomyCommon.py
  neural_anatomy/__init__.py
  neural_anatomy/cohort_command.py
  neural_anatomy/command.py
  neural_anatomy/core/__init__.py
  neural_anatomy/core/devices.py
  neural_anatomy/core/grids.py
  neural_anatomy/core/hounsfield.py
  neural_anatomy/core/lookup.py
  neural_anatomy/core/meshes.py
  neural_anatomy/core/polylines.py
  neural_anatomy/core/provenance.py
  neural_anatomy/core/sampling.py
  neural_anatomy/core/segmentation.py
  neural_anatomy/core/splines.py
  neural_anatomy/core/volume.py
  neural_anatomy/errors.py
  neural_anatomy/files/__init__.py
  neural_anatomy/files/cohorts.py
  neural_anatomy/files/damage.py
  neural_anatomy/files/dicom.py
  neural_anatomy/files/drawing.py
  neural_anatomy/files/folders.py
  neural_anatomy/files/formats.py
  neural_anatomy/files/markups.py
  neural_anatomy/files/nifti.py
  neural_anatomy/files/polydata.py
  neural_anatomy/files/quiet.py
  neural_anatomy/files/scan.py
  neural_anatomy/files/segmentations.py
  neural_anatomy/files/series.py
  neural_anatomy/files/staging.py
  neural_anatomy/files/tables.py
  neural_anatomy/files/volumes.py
  neural_anatomy/panel/__init__.py
  neural_anatomy/panel/base.py
  neural_anatomy/panel/checklist.py
  neural_anatomy/panel/controls.py
  neural_anatomy/panel/form.py
  neural_anatomy/panel/runner.py
  neural_anatomy/panel/segments.py
  neural_anatomy/panel/torch_setup.py
  neural_anatomy/panel/views.py
  neural_anatomy/progress.py
  neural_anatomy/scene/__init__.py
  neural_anatomy/scene/colour_tables.py
  neural_anatomy/scene/images.py
  neural_anatomy/scene/models.py
  neural_anatomy/scene/nodes.py
  neural_anatomy/scene/observer.py
  neural_anatomy/scene/parameters.py
  neural_anatomy/scene/results.py
  neural_anatomy/scene/segmentations.py
  neural_anatomy/scene/sources.py
  neural_anatomy/scene/tasks.py
  neural_anatomy/settings.py
  )

set(MODULE_PYTHON_RESOURCES
  )

slicerMacroBuildScriptedModule(
  NAME NeuralAnatomyCommon
  SCRIPTS ${MODULE_PYTHON_SCRIPTS}
  RESOURCES ${MODULE_PYTHON_RESOURCES}
  )
